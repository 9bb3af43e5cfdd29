/* The `./app` of the manual's examples: a little of all that they look at. With FOREVER set, it goes on until killed. */
#include <kymo.h>
#include <mpi.h>
#include <unistd.h>

#include "../burn.h"

FRAME static void solve(double seconds) {
#pragma omp parallel
    burn(seconds);
}

int main(void) {
    int rank = 0, is_rank = getenv("OMPI_COMM_WORLD_RANK") != NULL;
    if (is_rank) {
        MPI_Init(NULL, NULL);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    }
    kymo_counter *steps = kymo_counter_new("steps", "steps");
    kymo_mark("mesh read");

    kymo_region_begin("solve");
    solve(rank == 0 ? 0.08 : 0.01);
    kymo_counter_add(steps, 1);
    if (is_rank) MPI_Barrier(MPI_COMM_WORLD);
    kymo_region_end("solve");
    kymo_mark("converged");

    puts("ready");
    fflush(stdout);
    while (getenv("FOREVER")) pause();
    return is_rank ? MPI_Finalize() : 0;
}
