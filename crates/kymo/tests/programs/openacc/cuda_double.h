/* How the double of CUPTI hears of the calls to the double of the driver. */
#pragma once

#include <stddef.h>

struct driver_call {
    const char *function;
    /* The first four, a word each. */
    size_t arguments[4];
    const char *kernel;
    /* 0 for the default stream. */
    size_t stream;
    size_t bytes;
    /* For a batch. */
    size_t copies;
    /* Blocks, and a block's threads across and down. */
    unsigned shape[3];
};

/* The driver serves one tool, whichever copy of CUPTI that uses. */
extern void (*double_listener)(const struct driver_call *call, int is_exit);
/* The current context, and whether a tool has disturbed the capture of a stream. */
extern _Thread_local void *double_context;
extern int double_is_capture_void;
