/* Preloaded: just before the process's fork number $FORK, another process sends SIGTERM to its whole group. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void before_fork(void) {
    static int forks;
    if (++forks != atoi(getenv("FORK"))) return;
    pid_t sender = vfork();
    if (sender == 0) _exit(kill(0, SIGTERM));
    waitpid(sender, NULL, 0);
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(before_fork, NULL, NULL); }
