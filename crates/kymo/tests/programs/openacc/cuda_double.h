/* How the double of CUPTI hears of the calls to the double of the driver. */
#pragma once

#include <stddef.h>

struct driver_call {
    const char *function;
    /* The first two, a word each. */
    size_t arguments[2];
    const char *kernel;
    /* 0 for the default stream. */
    size_t stream;
    size_t bytes;
    /* Blocks, and a block's threads across and down. */
    unsigned shape[3];
};

extern void (*double_listener)(const struct driver_call *call, int is_exit);
