/* Rank 0 completes a receive and a small send together. It waits only for rank 1's message: the send is over at once,
   though rank 2 comes to receive it later still, just before rank 1's message has all arrived. */
#include <mpi.h>
#include <unistd.h>

enum { LARGE = 8 << 20, ROUNDS = 5, DELAY_US = 40000 };
static char large[LARGE];

int main(int count, char **arguments) {
    int rank, small = 0;
    MPI_Request requests[2];
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < ROUNDS; round++) {
        /* Sets up the connection, on which a first send may have to wait. */
        if (rank != 1) MPI_Sendrecv_replace(&small, 1, MPI_INT, 2 - rank, 0, 2 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) {
            MPI_Irecv(large, LARGE, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &requests[0]);
            MPI_Isend(&small, 1, MPI_INT, 2, 0, MPI_COMM_WORLD, &requests[1]);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        } else if (rank == 1) {
            usleep(DELAY_US);
            MPI_Isend(large, LARGE, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &requests[0]);
            MPI_Send(&small, 1, MPI_INT, 2, 0, MPI_COMM_WORLD);
            MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(&small, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Recv(&small, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
    return MPI_Finalize();
}
