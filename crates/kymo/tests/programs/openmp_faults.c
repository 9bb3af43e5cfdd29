/* openmp_faults none|uneven|serial: the same four threads' work, done well or with one fault. Prints its seconds.
   Work is sleep, so that its length does not depend on a free core. */
#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define THREADS 4
#define SHARE_US 200000

int main(int argc, char **argv) {
    double start = omp_get_wtime();
    int is_uneven = argc > 1 && !strcmp(argv[1], "uneven"), is_serial = argc > 1 && !strcmp(argv[1], "serial");
    if (is_serial)
        usleep(THREADS * SHARE_US);
#pragma omp parallel num_threads(THREADS)
    {
        usleep(SHARE_US);
        if (is_uneven)
            usleep(omp_get_thread_num() == 2 ? THREADS * SHARE_US : 0);
        else if (!is_serial)
            usleep(SHARE_US);
    }
    printf("%f\n", omp_get_wtime() - start);
}
