/* gated_ring PHASES: in phase N each rank waits for a file `go.N.RANK`, passes 10 messages of 100 (N + 1) bytes to the
   next rank, and says so. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char out[4096], in[4096];

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int phase = 0; phase < atoi(argv[1]); phase++) {
        char gate[32];
        snprintf(gate, sizeof gate, "go.%d.%d", phase, rank);
        while (access(gate, F_OK) != 0) usleep(20000);
        for (int message = 0; message < 10; message++) {
            MPI_Sendrecv(out, 100 * (phase + 1), MPI_CHAR, (rank + 1) % ranks, 0, in, sizeof in, MPI_CHAR,
                         (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        printf("passed %d\n", phase);
        fflush(stdout);
    }
    return MPI_Finalize();
}
