/* victim MOMENT FULL_ROUND: execs itself, forks, and works on several threads, until something kills it.

   At MOMENT, which is `exec`, `fork`, `exit`, `never` or a round, it prints its pid and stops, so that a kill can be
   aimed at what follows. Only after `exit` does it end by itself. From FULL_ROUND on, no file may grow.
   With -DRANKS it is an MPI program, whose first rank stops. */
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#ifdef RANKS
#include <mpi.h>
#endif

#include "../scenario.h"
#include "expected_counts.h"

enum { ROUNDS = 600, SHORT_THREAD_EVERY = 50, EXCHANGE_EVERY = 200 };
static const char *moment;

static int is_first_rank(void) { return !getenv("PMI_RANK") || atoi(getenv("PMI_RANK")) == 0; }

static void reach(const char *place) {
    if (strcmp(place, moment) != 0 || !is_first_rank()) return;
    printf("%d stops\n", getpid());
    fflush(stdout);
    raise(SIGSTOP);
}

static void *do_rounds(void *count) {
    for (long left = (long)count; left > 0; left--) make_round();
    return NULL;
}

static pthread_t start_thread(long rounds) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, do_rounds, (void *)rounds) == 0);
    return thread;
}

static void exchange(int round) {
#ifdef RANKS
    int rank, received;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int left = 10; left > 0; left--) {
        MPI_Sendrecv(&round, 1, MPI_INT, rank, 0, &received, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    if (round % EXCHANGE_EVERY == 0) MPI_Allreduce(&round, &received, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
#endif
}

static void work(int full_round) {
    pthread_t beside = start_thread(ROUNDS / 3);
    for (int round = 0; round < ROUNDS; round++) {
        char number[16];
        snprintf(number, sizeof number, "%d", round);
        reach(number);
        if (round == full_round) CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, 4096}) == 0);
        if (round % SHORT_THREAD_EVERY == 0) CHECK(pthread_join(start_thread(2), NULL) == 0);
        make_round();
        exchange(round);
    }
    CHECK(pthread_join(beside, NULL) == 0);
}

int main(int argc, char **argv) {
    moment = argv[1];
    if (argc == 3) {
        reach("exec");
        CHECK(execl(argv[0], argv[0], argv[1], argv[2], "again", NULL) == 0);
    }
    reach("fork");
    if (fork() == 0) {
        do_rounds((void *)(ROUNDS / 6));
        exit(0);
    }
#ifdef RANKS
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){0});
#endif
    work(atoi(argv[2]));
    CHECK(wait(NULL) > 0);
    while (strcmp(moment, "exit") != 0) pause();
#ifdef RANKS
    MPI_Finalize();
#endif
    reach("exit");
    if (is_first_rank()) puts("done");
}
