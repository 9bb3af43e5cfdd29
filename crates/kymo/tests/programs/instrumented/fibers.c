/* A light and a heavy fiber take turns. The heavy one sleeps for 150 ms in all, and the light one for 10. */
#include <kymo.h>
#include <pthread.h>
#include <signal.h>

#include "../fort_hooks/hooks.h"
#include "../scenario.h"
#include "switches.h"

enum { STEPS = 5, STACK_BYTES = 64 << 10 };

struct fiber {
    struct context own, resumer;
    void (*body)(void);
};

static struct fiber light, heavy, *running;
static char *stacks[2];

UNHOOKED void run_body(void) {
    running->body();
    switch_stacks(&running->own, &running->resumer);
}

UNHOOKED void make(struct fiber *fiber, void (*body)(void)) {
    fiber->body = body;
    prepare(&fiber->own, stacks[fiber == &heavy], STACK_BYTES, run_body);
}

UNHOOKED void resume(struct fiber *fiber) {
    running = fiber;
    switch_stacks(&fiber->resumer, &fiber->own);
}

/* Both fibers wait in this one function. */
FRAME void yield(void) { switch_stacks(&running->own, &running->resumer); }

FRAME void light_step(void) { nap(2); }
FRAME void heavy_step(void) { nap(30); }

FRAME void light_fiber(void) {
    for (int step = 0; step < STEPS; step++) light_step(), yield();
}

/* It calls from far below its own frame. */
FRAME void heavy_fiber(void) {
    char room[8000 + (running != NULL)];
    __asm__ volatile("" : : "r"(room));
    for (int step = 0; step < STEPS; step++) heavy_step(), yield();
}

UNHOOKED void run_turns(void (*light_body)(void), void (*heavy_body)(void), int turns) {
    make(&light, light_body);
    make(&heavy, heavy_body);
    while (turns-- > 0) resume(&light), resume(&heavy);
}

FRAME void afterwards(void) { nap(10); }

FRAME void take_turns(void) {
    run_turns(light_fiber, heavy_fiber, STEPS + 1);
    afterwards();
}

FRAME void on_local_arrays(void) {
    char local[2][STACK_BYTES];
    stacks[0] = local[0], stacks[1] = local[1];
    take_turns();
}

static FRAME void *in_thread(void *unused) {
    take_turns();
    return unused;
}

FRAME void on_another_thread(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, in_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

/* Each pair is given up after one step, and the next takes over its stacks. */
FRAME void never_resumed(void) {
    for (int round = 0; round < STEPS; round++) run_turns(light_fiber, heavy_fiber, 1);
    afterwards();
}

static FRAME void *one_turn(void *unused) {
    resume(&light), resume(&heavy);
    return unused;
}

FRAME void from_thread_to_thread(void) {
    run_turns(light_fiber, heavy_fiber, 0);
    for (int turn = 0; turn <= STEPS; turn++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, one_turn, NULL) == 0 && pthread_join(thread, NULL) == 0);
    }
    afterwards();
}

FRAME void handler(int number) { light_step(); }

FRAME void interrupted_fiber(void) {
    for (int step = 0; step < STEPS; step++) raise(SIGUSR1), yield();
}

FRAME void with_signal_stack(void) {
    CHECK(sigaltstack(&(stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES}, NULL) == 0);
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL) == 0);
    run_turns(interrupted_fiber, heavy_fiber, STEPS + 1);
    afterwards();
}

FRAME void idle_fiber(void) {
    for (;;) yield();
}

/* It works between the switches, and calls nothing that has a hook. */
FRAME void busy_scheduler(void) {
    make(&light, idle_fiber);
    for (int step = 0; step < STEPS; step++) {
        resume(&light);
        for (clock_t end = clock() + CLOCKS_PER_SEC / 15; clock() < end;) spin();
    }
}

FRAME void busy_fiber(void) {
    for (int step = 0; step < 100000; step++) yield();
    nap(10);
}

FRAME void many_switches(void) { run_turns(busy_fiber, busy_fiber, 100001); }

/* The rest needs no -finstrument-functions. */
static void in_regions(const char *name, int milliseconds) {
    kymo_region_begin(name);
    __fort_prof_function_entry(1, 1, 1, name, "fibers.f90", strlen(name), 10);
    for (int step = 0; step < STEPS; step++) {
        __fort_prof_line_entry(2);
        nap(milliseconds);
        yield();
    }
    __fort_prof_function_exit();
    kymo_region_end(name);
}

static void light_regions(void) { in_regions("light", 2); }
static void heavy_regions(void) { in_regions("heavy", 30); }

static void named(void) {
    kymo_region_begin("phase");
    run_turns(light_regions, heavy_regions, STEPS + 1);
    kymo_region_end("phase");
}

static void begins_request(void) { kymo_region_begin("request"); }
static void ends_request(void) { kymo_region_end("request"); }
static void handed_over(void) { run_turns(begins_request, ends_request, 1); }

int main(int argc, char **argv) {
    stacks[0] = malloc(STACK_BYTES), stacks[1] = malloc(STACK_BYTES);
    SCENARIO(take_turns);
    SCENARIO(on_local_arrays);
    SCENARIO(on_another_thread);
    SCENARIO(never_resumed);
    SCENARIO(from_thread_to_thread);
    SCENARIO(with_signal_stack);
    SCENARIO(busy_scheduler);
    SCENARIO(many_switches);
    SCENARIO(named);
    SCENARIO(handed_over);
}
