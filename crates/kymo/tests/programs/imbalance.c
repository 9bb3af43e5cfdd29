/* imbalance WORK STEPS MS...: in each step, rank N works for the Nth MS, then a message passes down the ranks and all meet.
   WORK is `sleep` or `burn`. Rank 0 prints the time that the steps took. */
#include <mpi.h>
#include <string.h>
#include <unistd.h>

#include "burn.h"

FRAME static void solve(double seconds) { burn(seconds); }

FRAME static void pack(void) { burn(0.002); }

int main(int argc, char **argv) {
    int rank, ranks, token = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK(argc == 3 + ranks);
    double seconds = atof(argv[3 + rank]) / 1000;

    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int step = atoi(argv[2]); step > 0; step--) {
        if (strcmp(argv[1], "sleep") == 0) {
            usleep(seconds * 1e6);
        } else {
            solve(seconds);
            pack();
        }
        if (rank > 0) MPI_Recv(&token, 1, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank < ranks - 1) MPI_Send(&token, 1, MPI_INT, rank + 1, 0, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    if (rank == 0) printf("%f\n", MPI_Wtime() - start);
    MPI_Finalize();
}
