/* Time steps on a ring of ranks, in the manner that the first argument names. The second is the number of steps. */
#include <mpi.h>
#include <signal.h>

#include "../scenario.h"

static int rank, ranks, steps;

/* One site, called once for each neighbour. */
FRAME static void exchange(void) {
    for (int shift = -1; shift <= 1; shift += 2) {
        double edge = 0;
        MPI_Sendrecv_replace(&edge, 1, MPI_DOUBLE, (rank + ranks + shift) % ranks, 0, (rank + ranks - shift) % ranks, 0,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

FRAME static void dot_product(void) {
    double sum = 0;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

FRAME static void choose_time_step(void) {
    double least = 1;
    MPI_Allreduce(MPI_IN_PLACE, &least, 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
}

FRAME static void relax(double seconds) { burn(seconds); }

FRAME static void write_checkpoint(void) { nap(100); }

/* The solver's iterations vary, and every tenth step gathers a result. */
static void solver(void) {
    for (int step = 1; step <= steps; step++) {
        choose_time_step();
        for (int iteration = 0; iteration < 3 + step * step % 7; iteration++) {
            exchange();
            relax(0.0002);
            dot_product();
        }
        if (step % 10 == 0) MPI_Reduce(&step, &(int){0}, 1, MPI_INT, MPI_MAX, 0, MPI_COMM_WORLD);
    }
}

/* Rank 0 only collects the others' results. */
static void master(void) {
    for (int step = 1; step <= steps; step++) {
        int result = step;
        if (rank > 0) {
            relax(0.001);
            MPI_Send(&result, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        }
        for (int worker = 1; rank == 0 && worker < ranks; worker++) {
            MPI_Recv(&result, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            relax(0.0002);
        }
    }
}

/* The last rank has far more to do in steps 21 to 30. No call parts the loop from the work around it. */
static void slow_phase(void) {
    relax(0.06);
    for (int step = 1; step <= steps; step++) {
        relax(rank == ranks - 1 && step > 20 && step <= 30 ? 0.1 : 0.005);
        dot_product();
    }
    relax(0.03);
}

/* Its steps sleep, so that their length does not depend on the machine's load. */
static void checkpoints(void) {
    for (int step = 1; step <= steps; step++) {
        exchange();
        nap(12);
        dot_product();
        if (step % 10 == 0) write_checkpoint();
    }
}

/* Too fast to record in full. */
static void hot(void) {
    for (int step = 1; step <= steps; step++) {
        exchange();
        for (unsigned turn = 0; turn < 300; turn++) __asm__ volatile("" : "+r"(turn));
        dot_product();
    }
}

/* Steps 11 to 25 go unrecorded. */
static void paused(void) {
    for (int step = 1; step <= steps; step++) {
        if (step == 11 || step == 26) MPI_Pcontrol(step == 26);
        relax(0.002);
        dot_product();
    }
}

/* Dies in the step after the last. */
static void killed(void) {
    for (int step = 1; step <= steps; step++) {
        relax(0.01);
        dot_product();
    }
    raise(SIGKILL);
}

static void no_loop(void) {
    exchange();
    relax(0.05);
    dot_product();
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK(argc == 3);
    steps = atoi(argv[2]);
    for (int line = 0; line < 12; line++) MPI_Bcast(&steps, 1, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);

    SCENARIO(solver);
    SCENARIO(master);
    SCENARIO(slow_phase);
    SCENARIO(checkpoints);
    SCENARIO(hot);
    SCENARIO(paused);
    SCENARIO(killed);
    SCENARIO(no_loop);
    MPI_Finalize();
}
