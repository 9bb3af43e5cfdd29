/* Spends its time in an MPI call that does next to nothing, so that most of it is in the profiler's wrapper. */
#include <mpi.h>
#include <time.h>

__attribute__((noinline)) static void send_nowhere(void) {
    for (int call = 0; call < 100000; call++) MPI_Send(&call, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 2;) send_nowhere();
    MPI_Finalize();
}
