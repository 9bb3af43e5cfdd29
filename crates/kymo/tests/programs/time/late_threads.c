/* The first thread is held up in each step, by another or by the kernel. With MPI that happens on rank 0, and rank 1
   waits for it. */
#include <fcntl.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

#include "planted.h"

enum { STEPS = 20 };
#define LATE_S 0.03

FRAME void even(void) { work_for(0.002); }
FRAME void late_work(void) { work_for(LATE_S); }
FRAME void late_sleep(void) { nap(LATE_S * 1000); }
FRAME void late_reads(void) {
    static char buffer[1 << 20];
    int zeros = open("/dev/zero", O_RDONLY);
    for (double end = seconds_on(CLOCK_MONOTONIC) + LATE_S; seconds_on(CLOCK_MONOTONIC) < end;)
        CHECK(read(zeros, buffer, sizeof buffer) > 0);
    close(zeros);
}

static void team(void) {
#pragma omp parallel num_threads(3)
    if (omp_get_thread_num() == 2) late_work();
}

static void sleepy_team(void) {
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 1) late_sleep();
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_taken;

FRAME void *hold(void *unused) {
    pthread_mutex_lock(&mutex);
    is_taken = 1;
    late_work();
    pthread_mutex_unlock(&mutex);
    return unused;
}

static void locked(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, hold, NULL) == 0 && pthread_detach(thread) == 0);
    while (!atomic_exchange(&is_taken, 0)) sched_yield();
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
}

static void joined(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, hold, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

FRAME void *only_sleep(void *unused) {
    late_sleep();
    return unused;
}

static void joined_sleeper(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, only_sleep, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void *nothing(void *unused) { return unused; }

int main(int argc, char **argv) {
    int rank = 0;
#ifdef WITH_MPI
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#endif
    /* So that kymo's numbers for the team's threads are not OpenMP's. */
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, nothing, NULL) == 0 && pthread_join(thread, NULL) == 0);
    for (int step = 0; step < STEPS; step++) {
        even();
        if (rank == 0) {
            SCENARIO(team);
            SCENARIO(sleepy_team);
            SCENARIO(locked);
            SCENARIO(joined);
            SCENARIO(joined_sleeper);
            SCENARIO(late_sleep);
            SCENARIO(late_reads);
        }
#ifdef WITH_MPI
        MPI_Barrier(MPI_COMM_WORLD);
#endif
    }
#ifdef WITH_MPI
    MPI_Finalize();
#endif
}
