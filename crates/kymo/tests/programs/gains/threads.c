/* Two threads whose work has known lengths, so that what any change would gain is known too. */
#include <omp.h>
#include <pthread.h>

#include "../scenario.h"

enum { STEPS = 10 };

FRAME static void longer(void) { burn(0.06); }
FRAME static void shorter(void) { burn(0.04); }
FRAME static void brief(void) { burn(0.01); }

/* In its second half, the thread that was early is the late one. */
FRAME static void step_in_team(void) {
#pragma omp parallel num_threads(2)
    {
        omp_get_thread_num() == 1 ? longer() : shorter();
#pragma omp barrier
        if (omp_get_thread_num() == 1) brief();
    }
}

static void team(void) {
    for (int step = 0; step < STEPS; step++) step_in_team();
}

static pthread_barrier_t barrier;

static void *take_steps(void *work) {
    for (int step = 0; step < STEPS; step++) {
        ((void (*)(void))work)();
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

static void run_two(void *(*start)(void *), void *first, void *second) {
    pthread_t threads[2];
    CHECK(pthread_create(&threads[0], NULL, start, first) == 0 && pthread_create(&threads[1], NULL, start, second) == 0);
    CHECK(pthread_join(threads[0], NULL) == 0 && pthread_join(threads[1], NULL) == 0);
}

static void pthreads(void) {
    pthread_barrier_init(&barrier, NULL, 2);
    run_two(take_steps, shorter, longer);
}

FRAME static void inside_lock(void) { burn(0.02); }
FRAME static void outside_lock(void) { burn(0.005); }

static void critical(void) {
#pragma omp parallel num_threads(2)
    for (int step = 0; step < 2 * STEPS; step++) {
#pragma omp critical
        inside_lock();
        outside_lock();
    }
}

FRAME static void *take_mutex(void *mutex) {
    for (int step = 0; step < 2 * STEPS; step++) {
        pthread_mutex_lock(mutex);
        inside_lock();
        pthread_mutex_unlock(mutex);
        outside_lock();
    }
    return NULL;
}

static void mutex(void) {
    static pthread_mutex_t shared = PTHREAD_MUTEX_INITIALIZER;
    run_two(take_mutex, &shared, &shared);
}

static void single(void) {
#pragma omp parallel num_threads(2)
    for (int step = 0; step < STEPS; step++) {
#pragma omp single
        longer();
        brief();
#pragma omp barrier
    }
}

static void master(void) {
#pragma omp parallel num_threads(2)
    for (int step = 0; step < STEPS; step++) {
#pragma omp master
        longer();
        brief();
#pragma omp barrier
    }
}

FRAME static void skewed(int index) { burn(index < 5 ? 0.002 : 0.008); }

static void one_uneven_loop(void) {
#pragma omp parallel num_threads(2)
    for (int step = 0; step < STEPS; step++) {
#pragma omp for schedule(static)
        for (int index = 0; index < 10; index++) brief();
#pragma omp for schedule(static)
        for (int index = 0; index < 10; index++) skewed(index);
    }
}

FRAME static void tiny_regions(void) {
    static volatile double cells[2][64];
    for (double end = seconds_on(CLOCK_MONOTONIC) + 0.6; seconds_on(CLOCK_MONOTONIC) < end;) {
#pragma omp parallel for num_threads(2)
        for (int row = 0; row < 2; row++) cells[row][0] += 1;
    }
}

static void even(void) {
#pragma omp parallel num_threads(2)
    for (int step = 0; step < STEPS; step++) {
        longer();
        brief();
#pragma omp barrier
    }
}

int main(int argc, char **argv) {
    SCENARIO(team);
    SCENARIO(pthreads);
    SCENARIO(critical);
    SCENARIO(mutex);
    SCENARIO(single);
    SCENARIO(master);
    SCENARIO(one_uneven_loop);
    SCENARIO(tiny_regions);
    SCENARIO(even);
}
