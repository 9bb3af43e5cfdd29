/* For programs that measure their own parts, and print each one's name and seconds. */
#pragma once

#include "../scenario.h"

/* Adds the time of a statement, on a clock, to a sum. */
#define MEASURE(clock, sum, statement) \
    do { \
        double started = seconds_on(clock); \
        statement; \
        (sum) += seconds_on(clock) - started; \
    } while (0)

/* The same for the time that the thread is off its core. */
#define MEASURE_SLEEP(sum, statement) \
    do { \
        double cpu_s = 0; \
        MEASURE(CLOCK_MONOTONIC, sum, MEASURE(CLOCK_THREAD_CPUTIME_ID, cpu_s, statement)); \
        (sum) -= cpu_s; \
    } while (0)

static inline void tell(const char *name, double value) { printf("%s %f\n", name, value); }

/* Works for some wall time, without entering the kernel. */
#define work_for(seconds) \
    for (double until = seconds_on(CLOCK_MONOTONIC) + (seconds); seconds_on(CLOCK_MONOTONIC) < until;) \
        for (unsigned step = 0; step < 4000; step++) __asm__ volatile("" : "+r"(step))
