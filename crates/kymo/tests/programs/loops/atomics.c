/* Threads count with atomic instructions: `atomics global|indexed|rare THREADS`. */
#include <omp.h>
#include <string.h>

#include "../burn.h"

enum { ROUNDS = 100000 };
static long total, counts[64];

FRAME void count_in_global(void) {
    for (int i = 0; i < ROUNDS; i++)
        __atomic_fetch_add(&total, 1, __ATOMIC_RELAXED); // global
}

FRAME void count_at(long *count) {
    for (int i = 0; i < ROUNDS; i++)
        __atomic_fetch_add(count, 1, __ATOMIC_RELAXED); // indexed
}

int main(int count, char **arguments) {
    CHECK(count == 3);
#pragma omp parallel num_threads(atoi(arguments[2]))
    for_cpu_seconds(0.25) {
        if (!strcmp(arguments[1], "global")) count_in_global();
        if (!strcmp(arguments[1], "indexed")) count_at(&counts[omp_get_thread_num()]);
        if (!strcmp(arguments[1], "rare")) {
            spin();
            __atomic_fetch_add(&total, 1, __ATOMIC_RELAXED);
        }
    }
}
