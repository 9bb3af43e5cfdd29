/* tiny_messages BATCH: rank 0 sends rank 1 600,000 numbers, BATCH in each message.
 * So many that a quick machine too would gain more than the least that makes a finding. */
#include <mpi.h>
#include <stdlib.h>

enum { NUMBERS = 600000 };
static double numbers[NUMBERS];

int main(int argc, char **argv) {
    int rank, batch = atoi(argv[1]);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int first = 0; first < NUMBERS; first += batch) {
        if (rank == 0) {
            MPI_Send(numbers + first, batch, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(numbers + first, batch, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
    MPI_Finalize();
}
