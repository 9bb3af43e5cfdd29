/* Prints the processor's counter and CLOCK_MONOTONIC, read together, before and after ten seconds. */
#include <stdint.h>
#include <unistd.h>

#include "burn.h"

static uint64_t counter(void) {
#ifdef __aarch64__
    uint64_t value;
    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(value));
    return value;
#else
    return __builtin_ia32_rdtsc();
#endif
}

/* Keeps the tightest of many tries, since any one may be interrupted. */
static void print_reading(void) {
    uint64_t tightest = UINT64_MAX, tick = 0, nanoseconds = 0;
    for (int try = 0; try < 100; try++) {
        struct timespec now;
        uint64_t before = counter();
        clock_gettime(CLOCK_MONOTONIC, &now);
        uint64_t gap = counter() - before;
        if (gap < tightest) tightest = gap, tick = before + gap / 2, nanoseconds = now.tv_sec * 1000000000 + now.tv_nsec;
    }
    printf("%lu %lu\n", tick, nanoseconds);
}

int main(void) {
    print_reading();
    CHECK(sleep(10) == 0);
    print_reading();
}
