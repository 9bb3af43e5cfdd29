/* Estimates the area of the Mandelbrot set with MPI, on finer and finer grids.
 *
 * Each rank takes one band of rows, and the first band holds most of the work: points inside the set never escape.
 * With -DINTERLEAVE the ranks take rows in turn, which evens that out.
 */
#include <mpi.h>
#include <stdio.h>

enum { GRIDS = 20, MAX_STEPS = 500 };

static int is_inside(double re, double im) {
    double x = 0, y = 0;
    int step = 0;
    while (step < MAX_STEPS && x * x + y * y < 4) {
        double next_x = x * x - y * y + re;
        y = 2 * x * y + im;
        x = next_x;
        step++;
    }
    return step == MAX_STEPS;
}

static int owner(int row, int rows, int ranks) {
#ifdef INTERLEAVE
    return row % ranks;
#else
    return row * ranks / rows;
#endif
}

/* The set is symmetric, so the grid covers only its upper half. */
static double own_area(int rows, int rank, int ranks) {
    double cell = 1.25 / rows;
    long inside = 0;
    for (int row = 0; row < rows; row++) {
        if (owner(row, rows, ranks) != rank) continue;
        for (int column = 0; column < 2 * rows; column++) inside += is_inside(-2 + column * cell, (row + 0.5) * cell);
    }
    return 2 * inside * cell * cell;
}

int main(int argc, char **argv) {
    int rank, ranks;
    double area = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int grid = 1; grid <= GRIDS; grid++) {
        double part = own_area(20 * grid, rank, ranks);
        MPI_Allreduce(&part, &area, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    if (rank == 0) printf("area: %.2f\n", area);
    return MPI_Finalize();
}
