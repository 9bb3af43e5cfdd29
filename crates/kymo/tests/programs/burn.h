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

/* Repeats a statement until the thread has used that much CPU time. It mostly watches the wall clock: each look at
   the CPU clock lets a busy scheduler switch threads between ticks, and the kernel's user and system times rest on
   those ticks. */
#define for_cpu_seconds(seconds) \
    for (double end = thread_seconds() + (seconds), left; (left = end - thread_seconds()) > 0;) \
        for (double until = seconds_on(CLOCK_MONOTONIC) + left; seconds_on(CLOCK_MONOTONIC) < until;)

/* A macro, so that the samples are the caller's and not an inlined function's. */
#define burn(seconds) for_cpu_seconds(seconds) spin()
#define spin() for (unsigned step = 0; step < 200000; step++) __asm__ volatile("" : "+r"(step))
