/* Solves Poisson's equation on a square by conjugate gradients.
 *
 * It has one ordinary performance bug, for kymo to find: `apply_laplacian` walks the grid by columns, against the
 * order in memory. Swap its two loops and profile again.
 */
#include <math.h>
#include <stdio.h>

enum { SIZE = 512, MAX_ITERATIONS = 2000 };
typedef double Grid[SIZE][SIZE];

/* The edges stay at zero. */
static Grid solution, residual, direction, product;

static void apply_laplacian(Grid out, Grid in) {
    for (int column = 1; column < SIZE - 1; column++)
        for (int row = 1; row < SIZE - 1; row++)
            out[row][column] = 4 * in[row][column] - in[row - 1][column] - in[row + 1][column] - in[row][column - 1] -
                               in[row][column + 1];
}

static double dot(Grid left, Grid right) {
    double sum = 0;
    for (int row = 0; row < SIZE; row++)
        for (int column = 0; column < SIZE; column++) sum += left[row][column] * right[row][column];
    return sum;
}

/* out = base + scale * step */
static void add_scaled(Grid out, Grid base, double scale, Grid step) {
    for (int row = 0; row < SIZE; row++)
        for (int column = 0; column < SIZE; column++) out[row][column] = base[row][column] + scale * step[row][column];
}

static int solve(double tolerance) {
    double error = dot(residual, residual), target = error * tolerance * tolerance;
    int iteration = 0;
    for (; iteration < MAX_ITERATIONS && error > target; iteration++) {
        apply_laplacian(product, direction);
        double step = error / dot(direction, product), previous_error = error;
        add_scaled(solution, solution, step, direction);
        add_scaled(residual, residual, -step, product);
        error = dot(residual, residual);
        add_scaled(direction, residual, error / previous_error, direction);
    }
    return iteration;
}

int main(void) {
    double cell_area = pow(SIZE - 1, -2);
    for (int row = 1; row < SIZE - 1; row++)
        for (int column = 1; column < SIZE - 1; column++) residual[row][column] = direction[row][column] = cell_area;
    int iterations = solve(1e-6);
    printf("%d iterations; the centre is at %.5f\n", iterations, solution[SIZE / 2][SIZE / 2]);
    return iterations == MAX_ITERATIONS;
}
