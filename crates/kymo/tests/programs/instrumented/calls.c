/* Calls in many shapes, for -finstrument-functions. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>

#include "../scenario.h"

void __cyg_profile_func_exit(void *function, void *site);

static volatile long sink;

FRAME long fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
FRAME void leaf(void) { nap(10); }
static inline __attribute__((always_inline)) void inlined(void) { sink++; }

FRAME void branch(void) {
    leaf();
    nap(5);
    leaf();
}

FRAME void tree(void) {
    for (int step = 0; step < 3; step++) branch();
    inlined();
    sink = fib(15);
}

FRAME void hot(void) {
    leaf();
    sink = fib(28);
    leaf();
}

FRAME void killed(void) {
    hot();
    raise(SIGKILL);
}

static void *fib_on_thread(void *unused) {
    sink = fib(20);
    return unused;
}

FRAME void threads(void) {
    pthread_t threads[3];
    for (int index = 0; index < 3; index++) CHECK(pthread_create(&threads[index], NULL, fib_on_thread, NULL) == 0);
    for (int index = 0; index < 3; index++) CHECK(pthread_join(threads[index], NULL) == 0);
}

FRAME void forks(void) {
    sink = fib(15);
    in_child(sink = fib(20));
    leaf();
}

FRAME void descend(int depth) {
    if (depth > 1) descend(depth - 1);
    else leaf();
    sink++;
}

FRAME void deep(void) { descend(100000); }

static jmp_buf landing;

FRAME void fall(int depth) {
    if (depth == 1) longjmp(landing, 1);
    if (depth > 1) fall(depth - 1);
    sink++;
}

FRAME void jumps(void) {
    for (volatile int step = 0; step < 4; step++) {
        if (setjmp(landing) == 0) fall(5);
        leaf();
    }
}

FRAME void stray_exit(void) {
    __cyg_profile_func_exit((void *)fib, NULL);
    __cyg_profile_func_exit(NULL, NULL);
    leaf();
}

static volatile sig_atomic_t alarms;

FRAME void in_handler(void) { alarms++; }
FRAME void on_alarm(int number) { in_handler(); }

/* The alarms land inside hooks, where this spends most of its time. */
FRAME void handlers(void) {
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    long rounds = 0;
    for (; alarms < 500; rounds++) sink = fib(15);
    signal(SIGALRM, SIG_IGN);
    printf("%ld %d", rounds, alarms);
}

int main(int argc, char **argv) {
    SCENARIO(tree);
    SCENARIO(hot);
    SCENARIO(killed);
    SCENARIO(threads);
    SCENARIO(forks);
    SCENARIO(deep);
    SCENARIO(jumps);
    SCENARIO(stray_exit);
    SCENARIO(handlers);
}
