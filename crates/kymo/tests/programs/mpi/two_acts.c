/* two_acts STEPS STEPS: two ranks exchange a message each step. In the second act rank 0 has ten times the work.
   Each rank prints the seconds that it spent in either act's work and in MPI_Waitall, and how long in the second act it
   waited there for a message that was not yet sent. */
#include <mpi.h>

#include "../burn.h"

static const double STEP_S = 30e-6;

#define work_for(seconds) \
    double start = seconds_on(CLOCK_MONOTONIC), now; \
    do { \
        for (int turn = 0; turn < 1000; turn++) __asm__ volatile(""); \
    } while ((now = seconds_on(CLOCK_MONOTONIC)) - start < (seconds)); \
    return now - start

FRAME double even_act(void) { work_for(STEP_S); }
FRAME double uneven_act(int rank) { work_for(rank == 0 ? STEP_S : STEP_S / 10); }

int main(int argc, char **argv) {
    CHECK(argc == 3);
    int rank, even_steps = atoi(argv[1]), steps = even_steps + atoi(argv[2]);
    double even_s = 0, uneven_s = 0, waitall_s = 0, uneven_wait_s = 0, sent, received;
    MPI_Request requests[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int step = 0; step < steps; step++) {
        if (step < even_steps)
            even_s += even_act();
        else
            uneven_s += uneven_act(rank);
        MPI_Irecv(&received, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, requests);
        sent = seconds_on(CLOCK_MONOTONIC);
        MPI_Isend(&sent, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, requests + 1);
        double before = seconds_on(CLOCK_MONOTONIC);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        waitall_s += seconds_on(CLOCK_MONOTONIC) - before;
        if (step >= even_steps && received > before) uneven_wait_s += received - before;
    }
    printf("{\"rank\": %d, \"even_act\": %f, \"uneven_act\": %f, \"MPI_Waitall\": %f, \"uneven_wait\": %f}\n", rank,
           even_s, uneven_s, waitall_s, uneven_wait_s);
    MPI_Finalize();
}
