/* Two ranks exchange 100 messages of 1000 bytes each way. */
#include <mpi.h>

int main(int argc, char **argv) {
    char out[1000] = {0}, in[1000];
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < 100; i++)
        MPI_Sendrecv(out, 1000, MPI_CHAR, 1 - rank, 0, in, 1000, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
}
