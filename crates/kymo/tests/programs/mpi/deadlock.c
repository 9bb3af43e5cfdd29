/* Ranks 0 and 1 wait for each other, and rank 2 for both in a barrier. */
#include <mpi.h>
#include <stdio.h>

static void receive_first(int *value) {
    MPI_Request request;
    MPI_Irecv(value, 1, MPI_INT, 1, 7, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void send_with_wrong_tag(int *value) { MPI_Ssend(value, 1, MPI_INT, 0, 8, MPI_COMM_WORLD); }

int main(int count, char **arguments) {
    int rank, value = 0;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
#ifdef UNAWAITED_RECEIVE
        MPI_Request never_awaited;
        MPI_Irecv(&count, 1, MPI_INT, 1, 9, MPI_COMM_WORLD, &never_awaited);
#endif
        puts("ready");
        fflush(stdout);
        receive_first(&value);
    } else if (rank == 1) {
        send_with_wrong_tag(&value);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
