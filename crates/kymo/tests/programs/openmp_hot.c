/* openmp_hot regions|locks|criticals|tasks COUNT: constructs with next to nothing in them. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile long done;

static void regions(long count) {
    for (long turn = 0; turn < count; turn++) {
#pragma omp parallel
        if (omp_get_thread_num() == 0)
            done++;
    }
}

static void locks(long count) {
    omp_lock_t lock;
    omp_init_lock(&lock);
#pragma omp parallel for
    for (long turn = 0; turn < count; turn++) {
        omp_set_lock(&lock);
        done++;
        omp_unset_lock(&lock);
    }
}

static void criticals(long count) {
#pragma omp parallel for
    for (long turn = 0; turn < count; turn++) {
#pragma omp critical
        done++;
    }
}

static void tasks(long count) {
#pragma omp parallel
#pragma omp single
    for (long turn = 0; turn < count; turn++) {
#pragma omp task
        {
#pragma omp atomic
            done++;
        }
    }
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    void (*kinds[])(long) = {regions, locks, criticals, tasks};
    const char *initials = "rlct";
    kinds[strchr(initials, argv[1][0]) - initials](atol(argv[2]));
    printf("%ld\n", done);
}
