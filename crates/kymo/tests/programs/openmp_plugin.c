/* A library that brings its own OpenMP runtime. Its calls are tail calls where they can be. */
#include <omp.h>

static int numbers;

void count_threads(void) {
    numbers = 0;
#pragma omp parallel num_threads(THREADS)
    {
#pragma omp barrier
#pragma omp critical
        numbers += omp_get_thread_num() + 1;
    }
}

int result(void) { return numbers; }

__attribute__((constructor)) static void while_loading(void) { count_threads(); }
