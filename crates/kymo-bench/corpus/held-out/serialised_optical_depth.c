// Starlight heats a slab of gas, which is cut into layers. A rank waits for the optical depth above it before it computes
// its own opacities, though they do not depend on it. The fix computes them first.
//
// build: mpicc.mpich -g -O3 -march=native -ffast-math -lm
// mpi: mpich
// ranks: 2
// kind: serialised
// function: line_opacities
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { LAYERS = 64, FREQUENCIES = 512, LINES = 300, ITERATIONS = 420 };

static double temperature[LAYERS], opacity[LAYERS][FREQUENCIES], centre[LINES], strength[LINES];

static void line_opacities(void) {
  for (int layer = 0; layer < LAYERS; layer++) {
    double width = 0.02 * sqrt(temperature[layer]);
    for (int f = 0; f < FREQUENCIES; f++) opacity[layer][f] = 1e-4;
    for (int line = 0; line < LINES; line++) {
      double amplitude = strength[line] * width;
      for (int f = 0; f < FREQUENCIES; f++) {
        double detuning = f - centre[line];
        opacity[layer][f] += amplitude / (detuning * detuning + width * width);
      }
    }
  }
}

static void add_own_depth(const double *above, double *below) {
  memcpy(below, above, FREQUENCIES * sizeof *below);
  for (int layer = 0; layer < LAYERS; layer++)
    for (int f = 0; f < FREQUENCIES; f++) below[f] += opacity[layer][f];
}

static double heat_layers(double *depth) {
  double total = 0;
  for (int layer = 0; layer < LAYERS; layer++) {
    double absorbed = 0;
    for (int f = 0; f < FREQUENCIES; f++) {
      absorbed += opacity[layer][f] * exp(-depth[f]);
      depth[f] += opacity[layer][f];
    }
    temperature[layer] += 0.05 * (3000 * pow(absorbed, 0.25) - temperature[layer]);
    total += temperature[layer];
  }
  return total;
}

int main(int argc, char **argv) {
  int rank, ranks, is_fixed = argc > 1 && strcmp(argv[1], "fix") == 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int upper = rank > 0 ? rank - 1 : MPI_PROC_NULL, lower = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;
  for (int line = 0; line < LINES; line++) {
    centre[line] = fmod(197.3 * line, FREQUENCIES);
    strength[line] = 0.005 * (1.1 + sin(line));
  }
  for (int layer = 0; layer < LAYERS; layer++) temperature[layer] = 4000;
  double total = 0;
  for (int iteration = 0; iteration < ITERATIONS; iteration++) {
    double above[FREQUENCIES] = {0}, below[FREQUENCIES];
    if (is_fixed) line_opacities();
    MPI_Recv(above, FREQUENCIES, MPI_DOUBLE, upper, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!is_fixed) line_opacities();
    add_own_depth(above, below);
    MPI_Send(below, FREQUENCIES, MPI_DOUBLE, lower, 0, MPI_COMM_WORLD);
    total = heat_layers(above);
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }
  if (rank == 0) printf("result %.9g\n", total / (ranks * LAYERS));
  MPI_Finalize();
}
