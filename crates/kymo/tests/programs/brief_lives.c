/* brief_lives threads|children COUNT STEPS exit|kill: makes them one at a time, each to take so many steps on average.
   Every process then ends in the given way. Prints their CPU time when they were done, and the time of all the steps at
   the median speed of the lives around them, since a machine's speed drifts.

   Their lengths are random, since a strictly periodic loop falls into step with the kernel's tick. They have no deadline,
   since a process's first sample takes longer than such a life, and would cut it short. */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

enum { NEIGHBOURS = 25 };

static long steps;
static double spent;

FRAME void *brief_life(void *seconds_a_step) {
    double start = thread_seconds();
    for (long step = steps; step > 0; step--) __asm__ volatile("" : "+r"(step));
    double end = thread_seconds();
    *(double *)seconds_a_step = (end - start) / steps;
    spent += end;
    return NULL;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void end(const char *how) {
    if (strcmp(how, "kill") == 0) raise(SIGKILL);
    _exit(0);
}

int main(int argc, char **argv) {
    CHECK(argc == 5);
    int count = atoi(argv[2]);
    double recent_steps = 0, steps_s = 0;
    double *seconds = mmap(NULL, count * sizeof *seconds, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(seconds != MAP_FAILED);
    for (int index = 0; index < count; index++) {
        recent_steps += steps = 1 + 2 * drand48() * atol(argv[3]);
        if (strcmp(argv[1], "threads") == 0) {
            pthread_t thread;
            CHECK(pthread_create(&thread, NULL, brief_life, &seconds[index]) == 0 && pthread_join(thread, NULL) == 0);
        } else {
            pid_t child = fork();
            if (child == 0) brief_life(&seconds[index]), end(argv[4]);
            CHECK(child > 0 && waitpid(child, NULL, 0) == child);
        }
        if ((index + 1) % NEIGHBOURS == 0) {
            double *recent = seconds + index + 1 - NEIGHBOURS;
            qsort(recent, NEIGHBOURS, sizeof *recent, compare);
            steps_s += recent_steps * recent[NEIGHBOURS / 2];
            recent_steps = 0;
        }
    }
    printf("{\"cpu_s\": %f, \"steps_s\": %f}\n", spent, steps_s);
    fflush(stdout);
    end(argv[4]);
}
