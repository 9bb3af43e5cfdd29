/* Time in the C library and libm, reached in each way that hides which function was called. */
#include <math.h>
#include <string.h>

#include "../burn.h"

static char from[1 << 20], to[1 << 20];
static volatile size_t length = sizeof from;
static volatile double sink;

FRAME void power(void) {
    for (int i = 0; i < 20000; i++) sink = pow(sink * 1e-9 + i, 1.4);
}

/* `memcpy` is `__memmove_avx_unaligned_erms` or the like, and `_FORTIFY_SOURCE` makes it `__memcpy_chk`. */
FRAME void copy(void) {
    for (int i = 0; i < 10; i++) {
        memcpy(to, from, length);
        __asm__ volatile("" : : "r"(to), "r"(from) : "memory");
    }
}

FRAME void print(void) {
    for (int i = 0; i < 2000; i++) snprintf(to, length, "%g", sink + i);
}

/* It jumps to `sin`, and leaves no frame. */
__attribute__((noinline)) double wave(double angle) { return sin(angle + 1); }

FRAME void waves(void) {
    for (int i = 0; i < 20000; i++) sink = wave(sink + i);
}

static FRAME int compare(const void *one, const void *other) {
    spin();
    return *(const char *)one - *(const char *)other;
}

FRAME void sort(void) { qsort(from, 8, 1, compare); }

int main(void) {
    for_cpu_seconds(0.08) power();
    for_cpu_seconds(0.08) copy();
    for_cpu_seconds(0.08) print();
    for_cpu_seconds(0.08) waves();
    for_cpu_seconds(0.08) sort();
    return 0;
}
