/* openmp_faults none|uneven|serial: the same two threads' work, done well or with one fault. Prints its seconds. */
#include <omp.h>
#include <string.h>

#include "burn.h"

#define THREADS 2
#define SHARE_S 0.25

FRAME static void work(int shares) { burn(shares * SHARE_S); }

int main(int argc, char **argv) {
    double start = omp_get_wtime();
    int is_uneven = argc > 1 && !strcmp(argv[1], "uneven"), is_serial = argc > 1 && !strcmp(argv[1], "serial");
    if (is_serial)
        work(THREADS);
#pragma omp parallel num_threads(THREADS)
    {
        work(1);
        if (is_uneven)
            work(omp_get_thread_num() == 1 ? THREADS : 0);
        else if (!is_serial)
            work(1);
    }
    printf("%f\n", omp_get_wtime() - start);
}
