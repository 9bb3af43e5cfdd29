/* Calls at the very start of a thread or process, and at its very end. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>

#include "../scenario.h"

enum { NEWCOMERS = 40 };
static volatile sig_atomic_t was_greeted;

FRAME void on_greeting(int number) { was_greeted = 1; }
FRAME void last_words(void) { __asm__ volatile(""); }

/* Both have a handler, and only SIGUSR2 is blocked. */
static void expect_greetings(void) {
    signal(SIGUSR1, on_greeting);
    signal(SIGUSR2, on_greeting);
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR2);
    CHECK(sigprocmask(SIG_SETMASK, &blocked, NULL) == 0);
}

static void check_mask(void) {
    sigset_t blocked;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0);
    for (int number = 1; number < 32; number++) CHECK(sigismember(&blocked, number) == (number == SIGUSR2));
}

FRAME void *newcomer(void *unused) {
    while (!was_greeted) nap(1);
    check_mask();
    return unused;
}

FRAME void threads(void) {
    expect_greetings();
    for (int left = NEWCOMERS; left > 0; left--) {
        pthread_t thread;
        was_greeted = 0;
        CHECK(pthread_create(&thread, NULL, newcomer, NULL) == 0);
        CHECK(pthread_kill(thread, SIGUSR1) == 0 && pthread_join(thread, NULL) == 0);
    }
    check_mask();
}

static void greet_children(pid_t (*split)(void)) {
    expect_greetings();
    for (int left = NEWCOMERS, status; left > 0; left--) {
        pid_t child = split();
        if (child == 0) _exit(newcomer(NULL) != NULL);
        CHECK(child > 0 && kill(child, SIGUSR1) == 0 && waitpid(child, &status, 0) == child && status == 0);
    }
    check_mask();
}

FRAME void forks(void) { greet_children(fork); }
FRAME void forks_without_handlers(void) { greet_children(_Fork); }

FRAME void exits_quickly(void) {
    CHECK(at_quick_exit(last_words) == 0);
    quick_exit(3);
}

int main(int argc, char **argv) {
    SCENARIO(threads);
    SCENARIO(forks);
    SCENARIO(forks_without_handlers);
    SCENARIO(exits_quickly);
}
