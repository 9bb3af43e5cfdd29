/* short_lives HOW COUNT: makes so many threads or processes that end at once, and prints the time that they took. */
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { TEAM = 8 };
static const double TEAM_WORK_S = 50e-6;
static char *const TRUE[] = {"/bin/true", NULL};
extern char **environ;

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static void *do_nothing(void *unused) { return unused; }

static void *work_briefly(void *unused) {
    for (double start = seconds(CLOCK_MONOTONIC); seconds(CLOCK_MONOTONIC) - start < TEAM_WORK_S;) {}
    return unused;
}

static void run_threads(int count, void *(*routine)(void *)) {
    pthread_t threads[TEAM];
    for (int index = 0; index < count; index++)
        if (pthread_create(&threads[index], NULL, routine, NULL) != 0) exit(1);
    for (int index = 0; index < count; index++) pthread_join(threads[index], NULL);
}

static void reap(pid_t child) {
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0) exit(1);
}

static void live_once(const char *how) {
    pid_t child = -1;
    if (strcmp(how, "thread") == 0) return run_threads(1, do_nothing);
    if (strcmp(how, "team") == 0) return run_threads(TEAM, work_briefly);
    if (strcmp(how, "fork") == 0 && (child = fork()) == 0) _exit(0);
    if (strcmp(how, "spawn") == 0 && posix_spawn(&child, TRUE[0], NULL, NULL, TRUE, environ) != 0) exit(1);
    reap(child);
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    double start = seconds(CLOCK_MONOTONIC);
    for (long left = atol(argv[2]); left > 0; left--) live_once(argv[1]);
    printf("seconds %.6f\n", seconds(CLOCK_MONOTONIC) - start);
}
