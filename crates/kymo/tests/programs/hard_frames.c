/* hard_frames SCENARIO: burns 0.3 s in `work`, reached in a way that troubles unwinders. */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>

#include "burn.h"

static volatile sig_atomic_t handled;

FRAME void work(void) { burn(0.3); }

FRAME void *huge_frame(void *unused) {
    char buffer[100 << 20];
    __asm__ volatile("" : : "r"(buffer) : "memory");
    work();
    return unused;
}

FRAME void huge_frame_thread(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 128 << 20);
    CHECK(pthread_create(&thread, &attributes, huge_frame, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

FRAME void handler(int signal) {
    work();
    handled = 1;
}

FRAME void interrupted(int flags) {
    static char stack[256 << 10];
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
    CHECK(sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL) == 0);
    CHECK(setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 5000}, NULL) == 0);
    while (!handled) continue;
}

FRAME void read_clock(void) {
    while (thread_seconds() < 0.3)
        for (int i = 0; i < 10000; i++) seconds_on(CLOCK_MONOTONIC_COARSE);
}

FRAME void recurse(int depth) { depth ? recurse(depth - 1) : work(); }

FRAME __attribute__((noreturn)) void never_returns(void) {
    work();
    exit(0);
}

/* Its return address lies past its own end. */
FRAME void ends_with_call(void) { never_returns(); }

int main(int argc, char **argv) {
    CHECK(argc == 2);
    if (!strcmp(argv[1], "huge_frame")) huge_frame_thread();
    else if (!strcmp(argv[1], "signal")) interrupted(0);
    else if (!strcmp(argv[1], "signal_on_stack")) interrupted(SA_ONSTACK);
    else if (!strcmp(argv[1], "vdso")) read_clock();
    else if (!strcmp(argv[1], "recursion")) recurse(3000);
    else if (!strcmp(argv[1], "noreturn")) ends_with_call();
    else if (!strcmp(argv[1], "atexit")) atexit(work);
    else CHECK(!"a known scenario");
}
