/* Uses a known amount of CPU time, nearly all of it in the caller's own code, however loaded the machine is. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* A function that keeps its own name and frame. */
#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "%s:%d: %s failed\n", __FILE__, __LINE__, #condition); \
            exit(99); \
        } \
    } while (0)

static inline double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static inline double thread_seconds(void) { return seconds_on(CLOCK_THREAD_CPUTIME_ID); }

/* A macro, so that the samples are the caller's and not an inlined function's. */
#define burn(seconds) \
    for (double end = thread_seconds() + (seconds); thread_seconds() < end;) \
        for (unsigned step = 0; step < 200000; step++) __asm__ volatile("" : "+r"(step))
