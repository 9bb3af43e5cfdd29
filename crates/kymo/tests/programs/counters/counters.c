/* The counter and capture calls. */
#include <fcntl.h>
#include <kymo.h>
#include <pthread.h>

#include "../scenario.h"

enum { THREADS = 4 };

static void in_threads(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    for (long i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void *add_steps(void *unused) {
    kymo_counter *steps = kymo_counter_new("steps", "cells");
    for (int i = 0; i < 250000; i++) kymo_counter_add(steps, 2);
    return unused;
}

/* The second round of threads takes over the first one's sums. */
static void totals(void) {
    in_threads(add_steps);
    in_threads(add_steps);
    kymo_counter *residual = kymo_counter_new("residual", NULL);
    CHECK(residual != NULL);
    kymo_counter_add(residual, 8);
    kymo_counter_set(residual, 1.25);
    kymo_counter_add(residual, -1);
    kymo_counter_add(NULL, 1);
    kymo_counter_set(NULL, 1);
    in_child(kymo_counter_add(kymo_counter_new("steps", "cells"), 7));
}

static void many(void) {
    for (int i = 0; i < 1005; i++) {
        char name[16];
        snprintf(name, sizeof name, "c%d", i);
        kymo_counter_add(kymo_counter_new(name, ""), i);
    }
}

static const struct {
    uint32_t period_us;
    const char *counters, *backends;
} SETTINGS[] = {
    {1000, "process.rss", "process"},
    {2000, "a_long_name_that_does_not_exist_yet,steps", "user,armnn"},
    {0, "process.cpu_time,mpi.bytes", "mpi,process"},
};

static void *set_and_get(void *number) {
    for (long i = (long)number; i < 10000; i++) {
        CHECK(kymo_capture_set(SETTINGS[i % 3].period_us, SETTINGS[i % 3].counters, SETTINGS[i % 3].backends) == 0);
        uint32_t period_us;
        char counters[64], backends[64];
        CHECK(kymo_capture_get(&period_us, counters, sizeof counters, backends, sizeof backends) == 0);
        int which = period_us == 1000 ? 0 : period_us == 2000 ? 1 : 2;
        CHECK(period_us == SETTINGS[which].period_us);
        CHECK(!strcmp(counters, SETTINGS[which].counters) && !strcmp(backends, SETTINGS[which].backends));
    }
    return NULL;
}

static void races(void) { in_threads(set_and_get); }

static void refused(void) {
    CHECK(kymo_capture_set(5000, " Process.RSS ", NULL) == 0);
    CHECK(kymo_capture_set(1000, "process.rs", "process,user") != 0);
    CHECK(kymo_capture_set(1000, "steps", "process") != 0);
    CHECK(kymo_capture_set(1000, "", "perv") != 0);
    CHECK(kymo_capture_set(999, "", "") != 0);
    uint32_t period_us = 0;
    char counters[12], backends[8];
    CHECK(kymo_capture_get(&period_us, counters, sizeof counters - 1, NULL, 0) != 0 && period_us == 0);
    CHECK(kymo_capture_get(&period_us, counters, sizeof counters, backends, sizeof backends) == 0);
    CHECK(period_us == 5000 && !strcmp(counters, "process.rss") && !strcmp(backends, "process"));
}

/* Writes 4 MiB, and reads and holds 32. */
static void resources(void) {
    static char buffer[32 << 20];
    CHECK(read(open("/dev/zero", O_RDONLY), buffer, sizeof buffer) == sizeof buffer);
    CHECK(write(open("/dev/null", O_WRONLY), buffer, 4 << 20) == 4 << 20);
    burn(0.1);
    nap(300);
}

static void *burn_a_little(void *unused) {
    burn(0.05);
    return unused;
}

static pthread_barrier_t selected;

static void *burn_once_selected(void *unused) {
    pthread_barrier_wait(&selected);
    return burn_a_little(unused);
}

/* One thread is older than the selection, and the others are younger. */
static void perf_threads(void) {
    pthread_t older;
    pthread_barrier_init(&selected, NULL, 2);
    CHECK(pthread_create(&older, NULL, burn_once_selected, NULL) == 0);
    CHECK(kymo_capture_set(1000000, "", "perf") == 0);
    pthread_barrier_wait(&selected);
    in_threads(burn_a_little);
    pthread_join(older, NULL);
}

int main(int argc, char **argv) {
    SCENARIO(totals);
    SCENARIO(many);
    SCENARIO(races);
    SCENARIO(refused);
    SCENARIO(resources);
    SCENARIO(perf_threads);
}
