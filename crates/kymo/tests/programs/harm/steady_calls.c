/* steady_calls SCENARIO: two threads make instrumented calls, from `ready` until there is a file named `go`, and a little
 * longer. The scenario says what the program has done to SIGBUS. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>

#include "../scenario.h"

FRAME void step(void) {
    for (unsigned turn = 0; turn < 2000; turn++) __asm__ volatile("" : "+r"(turn));
}

FRAME void afterwards(void) {
    for_cpu_seconds(0.2) step();
}

static void *steps(void *unused) {
    while (access("go", F_OK) != 0)
        for (int turn = 0; turn < 100; turn++) step();
    afterwards();
    return unused;
}

static void crash(int signal) { abort(); }

static void handled(void) { sigaction(SIGBUS, &(struct sigaction){.sa_handler = crash, .sa_flags = SA_ONSTACK}, NULL); }

static void blocked(void) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
}

/* Waits until the kernel has another handler than the one that was set. */
static void handled_past_wrappers(void) {
    typeof(sigaction) *directly = dlsym(dlopen("libc.so.6", RTLD_NOW), "sigaction");
    struct sigaction action = {.sa_handler = crash};
    directly(SIGBUS, &action, NULL);
    while (action.sa_handler == crash) {
        nap(10);
        directly(SIGBUS, NULL, &action);
    }
}

int main(int argc, char **argv) {
    pthread_t thread;
    SCENARIO(handled);
    SCENARIO(blocked);
    SCENARIO(handled_past_wrappers);
    CHECK(pthread_create(&thread, NULL, steps, NULL) == 0);
    for_cpu_seconds(0.1) step();
    puts("ready");
    fflush(stdout);
    steps(NULL);
    CHECK(pthread_join(thread, NULL) == 0);
    puts("done");
}
