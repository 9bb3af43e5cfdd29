/* Acts out the scenario that its argument names. A comment in capitals marks a line that the tests look for. */
#include <dlfcn.h>
#include <openacc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "../scenario.h"

enum { N = 10000 };
static float a[N], b[N];

__attribute__((noinline)) static void step(int is_offloaded) {
#pragma acc parallel loop copy(a) if(is_offloaded) num_gangs(4) num_workers(2) vector_length(32) /* STEP */
    for (int i = 0; i < N; i++) a[i] += 1;
}

static void every_kind(void) {
#pragma acc data copy(a) /* REGION */
    {
        for (int turn = 0; turn < 3; turn++) step(1);
#pragma acc update self(a[0:100]) /* UPDATE */
#pragma acc parallel loop async(1) copyin(b) /* QUEUED */
        for (int i = 0; i < N; i++) a[i] += b[i];
#pragma acc wait(6, 5, 4, 3, 2, 1) /* WAIT */
    }
#pragma acc enter data copyin(b[0:500]) /* ENTER */
    acc_update_device(b, 800); /* ROUTINE */
#pragma acc exit data copyout(b[0:500]) /* EXIT */
    step(0);
    printf("a[0] is %g\n", a[0]);
}

static void round_trips(void) {
    for (int turn = 0; turn < 20; turn++) step(1);
}

/* These transfers are all needed. */
static void fresh_input(void) {
    for (int turn = 0; turn < 20; turn++) {
        for (int i = 0; i < N; i++) a[i] = turn + i;
        step(1);
    }
}

static void many_launches(void) {
#pragma acc data copy(a)
    for (int turn = 0; turn < 30000; turn++) step(1);
}

static void *in_thread(void *unused) { return round_trips(), NULL; }

static void thread_and_child(void) {
    pthread_t thread;
    step(1);
    CHECK(pthread_create(&thread, NULL, in_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
    in_child((step(1), step(1)));
}

static void call(const char *name, const char *label) { ((void (*)(const char *))dlsym(RTLD_DEFAULT, name))(label); }

/* Started paused. */
static void phases(void) {
#pragma acc data copy(b) /* PAUSED */
    {
        round_trips();
        call("collector_resume", NULL);
        step(1);
        call("collector_sample", "from");
        step(1), step(1);
        call("collector_sample", "to");
        step(1);
    }
}

/* The driver's double kills it in its last wait. */
static void killed(void) {
    round_trips();
    setenv("DOUBLE_WAIT_US", "kill", 1);
    step(1);
}

int main(int argc, char **argv) {
    SCENARIO(every_kind);
    SCENARIO(round_trips);
    SCENARIO(fresh_input);
    SCENARIO(many_launches);
    SCENARIO(thread_and_child);
    SCENARIO(phases);
    SCENARIO(killed);
}
