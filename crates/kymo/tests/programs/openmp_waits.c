/* One region for each way of waiting. Work is sleep, so that its length does not depend on a free core. */
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

#define STEP_US 100000

__attribute__((noinline)) void closing_barrier(void) {
#pragma omp parallel num_threads(2)
    usleep(omp_get_thread_num() == 1 ? 2 * STEP_US : 0);
}

__attribute__((noinline)) void inner_barrier(void) {
#pragma omp parallel num_threads(2)
    for (int turn = 0; turn < 2; turn++) {
        usleep(omp_get_thread_num() == turn ? STEP_US : 0);
#pragma omp barrier
    }
}

__attribute__((noinline)) void critical_section(void) {
#pragma omp parallel num_threads(2)
    {
#pragma omp barrier
#pragma omp critical
        usleep(2 * STEP_US);
    }
}

__attribute__((noinline)) void lock(void) {
    omp_lock_t lock;
    omp_init_lock(&lock);
#pragma omp parallel num_threads(2)
    {
#pragma omp barrier
        omp_set_lock(&lock);
        usleep(2 * STEP_US);
        omp_unset_lock(&lock);
    }
    omp_destroy_lock(&lock);
}

__attribute__((noinline)) void failed_test(void) {
    omp_lock_t lock;
    omp_init_lock(&lock);
    omp_set_lock(&lock);
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 0 || !omp_test_lock(&lock))
        usleep(STEP_US);
    omp_unset_lock(&lock);
}

__attribute__((noinline)) void ordered_loop(void) {
#pragma omp parallel for ordered schedule(static, 1) num_threads(2)
    for (int turn = 0; turn < 2; turn++) {
#pragma omp ordered
        usleep(2 * STEP_US);
    }
}

__attribute__((noinline)) void tasks_in_barrier(void) {
#pragma omp parallel num_threads(2)
#pragma omp master
    for (int task = 0; task < 4; task++) {
#pragma omp task
        usleep(STEP_US);
    }
}

int main(void) {
    closing_barrier();
    inner_barrier();
    critical_section();
    lock();
    failed_test();
    ordered_loop();
    tasks_in_barrier();
    puts("done");
}
