/* Sleeps in several ways. */
#include <fcntl.h>
#include <pthread.h>

#include "planted.h"

static int ends[2];

FRAME void compute(double seconds) { work_for(seconds); }
FRAME void long_sleep(void) { nap(400); }
FRAME void medium_sleep(void) { nap(3); }
FRAME void short_sleeps(void) {
    for (int i = 0; i < 10; i++) usleep(100);
}
FRAME void from_pipe(void) { CHECK(read(ends[0], &(char){0}, 1) == 1); }
FRAME void save(int file) {
    static char block[64 << 10];
    CHECK(pwrite(file, block, sizeof block, 0) == sizeof block && fsync(file) == 0);
}

static void mixed(void) {
    double seconds[3] = {0};
    MEASURE_SLEEP(seconds[0], long_sleep());
    for (int round = 0; round < 500; round++) {
        compute(0.001);
        MEASURE_SLEEP(seconds[1], medium_sleep());
        MEASURE_SLEEP(seconds[2], short_sleeps());
    }
    tell("long_sleep", seconds[0]), tell("medium_sleep", seconds[1]), tell("short_sleeps", seconds[2]);
}

static void pipes(void) {
    double slept_s = 0;
    CHECK(pipe(ends) == 0);
    if (fork() == 0) {
        for (int round = 0; round < 600; round++) {
            usleep(round % 100 ? 1500 : 60000);
            CHECK(write(ends[1], "x", 1) == 1);
        }
        _exit(0);
    }
    for (int round = 0; round < 600; round++) {
        MEASURE_SLEEP(slept_s, from_pipe());
        compute(0.0005);
    }
    CHECK(wait(NULL) > 0);
    tell("from_pipe", slept_s);
}

static void syncs(void) {
    double slept_s = 0, start_s = seconds_on(CLOCK_MONOTONIC);
    int file = open("saved", O_WRONLY | O_CREAT, 0600);
    while (seconds_on(CLOCK_MONOTONIC) < start_s + 2) {
        compute(0.0002);
        MEASURE_SLEEP(slept_s, save(file));
    }
    tell("save", slept_s);
}

static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

FRAME void *parked(void *unused) {
    pthread_mutex_lock(&guard);
    for (;;) pthread_cond_wait(&never, &guard);
    return unused;
}

FRAME void *helper(void *unused) {
    compute(0.1);
    nap(200);
    return unused;
}

static void pool(void) {
    pthread_t thread;
    for (int i = 0; i < 20; i++) CHECK(pthread_create(&thread, NULL, parked, NULL) == 0);
    CHECK(pthread_create(&thread, NULL, helper, NULL) == 0);
    compute(0.4);
    CHECK(pthread_join(thread, NULL) == 0);
}

/* Ends by jumping to the C library, and so leaves no frame of its own. */
__attribute__((noipa)) void wait_for_input(void) { usleep(60000); }

static void tail_call(void) {
    for (int round = 0; round < 8; round++) {
        compute(0.01);
        wait_for_input();
    }
}

int main(int argc, char **argv) {
    SCENARIO(mixed);
    SCENARIO(pipes);
    SCENARIO(syncs);
    SCENARIO(pool);
    SCENARIO(tail_call);
}
