/* Rank 0 has three times rank 1's work, and in each rank thread 0 has twice thread 1's. Work is sleep. */
#include <mpi.h>
#include <omp.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#pragma omp parallel num_threads(2)
    usleep((rank == 0 ? 450000 : 150000) * (2 - omp_get_thread_num()));
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
