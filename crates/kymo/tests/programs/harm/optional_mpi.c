/* Uses MPI 4's broadcast where the library has it, and the older one elsewhere. A program, or a plugin's `main`. */
#include <mpi.h>
#include <stdio.h>

typedef int large_broadcast(void *, MPI_Count, MPI_Datatype, int, MPI_Comm);
extern large_broadcast MPI_Bcast_c __attribute__((weak));
extern void GOMP_barrier(void) __attribute__((weak));

/* The loader fills in a table of functions by another kind of relocation than it does a call. */
static large_broadcast *volatile table[] = {MPI_Bcast_c};
static int (*volatile barrier)(MPI_Comm) = MPI_Barrier;

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int value = rank == 0 ? 42 : 0;
    if (MPI_Bcast_c)
        MPI_Bcast_c(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
    else
        MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
    barrier(MPI_COMM_WORLD);
    if (rank == 1) printf("value %d, large %d %d, OpenMP %d\n", value, !!MPI_Bcast_c, !!table[0], !!GOMP_barrier);
    return MPI_Finalize();
}
