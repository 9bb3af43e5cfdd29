/* Faults between two ranks that only a real MPI library shows. */
#include <mpi.h>

#include "../scenario.h"

enum { STEPS = 15, LARGE = 1 << 20, HUGE = 32 << 20 };

static int rank;
static char sent[HUGE], received[HUGE];

FRAME static void interior(void) { burn(0.03); }

/* The message is not contiguous, so no library can copy it without the sender's help. */
static void stalled(void) {
    MPI_Datatype every_other;
    MPI_Type_vector(LARGE / 64, 64, 128, MPI_BYTE, &every_other);
    MPI_Type_commit(&every_other);
    for (int step = 0; step < STEPS; step++) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) MPI_Isend(sent, 1, every_other, 1, 0, MPI_COMM_WORLD, &request);
        if (rank == 1) MPI_Recv(received, LARGE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        interior();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

FRAME static void swap(void) {
    int other = 1 - rank;
    MPI_Sendrecv(sent, HUGE, MPI_BYTE, other, 0, received, HUGE, MPI_BYTE, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

FRAME static void exchange(void) { swap(); }

static void large(void) {
    for (int step = 0; step < 4 * STEPS; step++) exchange();
}

FRAME static void tiny_collectives(void) {
    for (double value = 0, count = 0; count < 500000; count++) {
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
}

/* Rank 0 sleeps between its looks at the request, as masters do that share a core. */
static void sleepy_master(void) {
    for (int step = 0, task = 0; step < STEPS; step++) {
        if (rank == 0) {
            MPI_Request request;
            MPI_Send(&task, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
            MPI_Irecv(&task, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
            for (int is_done = 0; MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), !is_done;) usleep(200);
        } else {
            MPI_Recv(&task, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            interior();
            MPI_Send(&task, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        }
    }
}

FRAME static void advect(double seconds) { burn(seconds); }
FRAME static void diffuse(double seconds) { burn(seconds); }
FRAME static void react(double seconds) { burn(seconds); }

FRAME static void advance(double seconds) {
    advect(seconds);
    diffuse(seconds);
    react(seconds);
}

static void larger_part(void) {
    for (int step = 0; step < STEPS; step++) {
        advance(rank == 0 ? 0.02 : 0.007);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    SCENARIO(stalled);
    SCENARIO(large);
    SCENARIO(tiny_collectives);
    SCENARIO(sleepy_master);
    SCENARIO(larger_part);
    MPI_Finalize();
}
