/* The first thread waits for workers that hardly compute. */
#include <pthread.h>

#include "planted.h"

enum { MOST_WORKERS = 40 };

struct seconds {
    double querying, locking;
};

static pthread_mutex_t log_mutex = PTHREAD_MUTEX_INITIALIZER;

FRAME void query(void) { nap(20); }

FRAME void write_log(struct seconds *seconds) {
    MEASURE_SLEEP(seconds->locking, pthread_mutex_lock(&log_mutex));
    nap(1);
    pthread_mutex_unlock(&log_mutex);
}

FRAME void *serve(void *own) {
    struct seconds *seconds = own;
    for (int round = 0; round < 60; round++) {
        MEASURE_SLEEP(seconds->querying, query());
        write_log(seconds);
    }
    return NULL;
}

FRAME void *download(void *unused) {
    nap(500);
    return NULL;
}

static struct seconds run_workers(int count, void *work(void *)) {
    pthread_t threads[MOST_WORKERS];
    struct seconds each[MOST_WORKERS] = {0}, sum = {0};
    for (int i = 0; i < count; i++) CHECK(pthread_create(&threads[i], NULL, work, &each[i]) == 0);
    for (int i = 0; i < count; i++) {
        CHECK(pthread_join(threads[i], NULL) == 0);
        sum.querying += each[i].querying, sum.locking += each[i].locking;
    }
    return sum;
}

static void crowd(void) {
    struct seconds sum = run_workers(MOST_WORKERS, serve);
    tell("querying", sum.querying), tell("locking", sum.locking);
}

static void downloads(void) {
    work_for(0.1);
    run_workers(4, download);
}

FRAME void in_kernel(void) {
    for (double end_s = seconds_on(CLOCK_MONOTONIC) + 0.3; seconds_on(CLOCK_MONOTONIC) < end_s;) thread_seconds();
}

static void kernel_around_sleep(void) {
    in_kernel();
    nap(900);
    in_kernel();
}

int main(int argc, char **argv) {
    SCENARIO(crowd);
    SCENARIO(downloads);
    SCENARIO(kernel_around_sleep);
}
