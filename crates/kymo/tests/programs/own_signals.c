/* own_signals SCENARIO: uses signals as a profiler might wish it did not, around 0.3 s in `work`. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "burn.h"

static volatile sig_atomic_t received;
static char *volatile handler_stack;

FRAME void work(void) { burn(0.3); }

static void count(int signal) {
    received++;
    handler_stack = __builtin_frame_address(0);
}

static int is_blocked(int signal) {
    sigset_t mask;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0);
    return sigismember(&mask, signal);
}

static void profiling_timer(void) {
    signal(SIGPROF, count);
    CHECK(setitimer(ITIMER_PROF, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL) == 0);
    work();
    /* A recording ends with the last exit handler, and a later signal would be only in the expected counts. */
    CHECK(setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL) == 0);
    CHECK(received >= 5);
}

static void *blocked_thread(void *unused) {
    CHECK(is_blocked(SIGURG));
    work();
    return unused;
}

static void all_blocked(void) {
    sigset_t all, pending;
    pthread_t thread;
    CHECK(!is_blocked(SIGURG));
    sigfillset(&all);
    CHECK(sigprocmask(SIG_SETMASK, &all, NULL) == 0);
    CHECK(pthread_create(&thread, NULL, blocked_thread, NULL) == 0);
    work();
    CHECK(pthread_join(thread, NULL) == 0);
    CHECK(is_blocked(SIGURG));
    CHECK(sigpending(&pending) == 0 && !sigismember(&pending, SIGURG));
    CHECK(sigtimedwait(&all, NULL, &(struct timespec){0}) == -1);
}

static void own_sigurg(void) {
    struct sigaction action;
    CHECK(sigaction(SIGURG, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
    CHECK(signal(SIGURG, count) == SIG_DFL);
    work();
    CHECK(received == 0);
    CHECK(raise(SIGURG) == 0 && received == 1);
    CHECK(sigaction(SIGURG, NULL, &action) == 0 && action.sa_handler == count);
}

static void held_sigurg(void) {
    sigset_t urgent;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    signal(SIGURG, count);
    CHECK(sigprocmask(SIG_BLOCK, &urgent, NULL) == 0);
    CHECK(raise(SIGURG) == 0 && received == 0);
    CHECK(sigprocmask(SIG_UNBLOCK, &urgent, NULL) == 0 && received == 1);
    work();
    CHECK(received == 1);
}

static void all_reset(void) {
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
    signal(SIGURG, SIG_IGN);
    work();
}

/* The stack sits on a guard page, so that an overflow is a crash. */
static void alternate_stack(size_t size, int use_it) {
    size_t page = getpagesize();
    char *guard = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(guard != MAP_FAILED && mprotect(guard, page, PROT_NONE) == 0);
    stack_t stack = {.ss_sp = guard + page, .ss_size = size}, found;
    CHECK(sigaltstack(&stack, &found) == 0 && found.ss_flags == SS_DISABLE);
    work();
    CHECK(sigaltstack(NULL, &found) == 0 && found.ss_sp == stack.ss_sp && found.ss_size == size);
    if (!use_it) return;
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count, .sa_flags = SA_ONSTACK}, NULL) == 0);
    CHECK(raise(SIGUSR1) == 0 && handler_stack > guard && handler_stack < guard + page + size);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    if (!strcmp(argv[1], "profiling_timer")) profiling_timer();
    else if (!strcmp(argv[1], "all_blocked")) all_blocked();
    else if (!strcmp(argv[1], "own_sigurg")) own_sigurg();
    else if (!strcmp(argv[1], "held_sigurg")) held_sigurg();
    else if (!strcmp(argv[1], "all_reset")) all_reset();
    else if (!strcmp(argv[1], "alternate_stack")) alternate_stack(64 << 10, 1);
    else if (!strcmp(argv[1], "tiny_alternate_stack")) alternate_stack(sysconf(_SC_MINSIGSTKSZ) + 512, 0);
    else CHECK(!"a known scenario");
    puts("done");
}
