// A mixture of Student distributions is fitted to measurements. Each rank holds as many as the other, and they share a
// few sums in each iteration.
//
// build: mpicc.openmpi -g -O3 -march=native -ffast-math -lm
// mpi: openmpi
// ranks: 2
// kind: none
#include <math.h>
#include <mpi.h>
#include <stdio.h>

enum { BLOCKS = 400, BLOCK = 512, COMPONENTS = 16, ITERATIONS = 1050 };

typedef struct {
  double members, weight, first, second;
} Moments;

static double samples[BLOCKS][BLOCK], share[COMPONENTS], centre[COMPONENTS], precision[COMPONENTS];

static void expect(const double *x, Moments *moments) {
  double density[COMPONENTS][BLOCK], closeness[COMPONENTS][BLOCK], norm[BLOCK] = {0};
  for (int c = 0; c < COMPONENTS; c++) {
    double height = share[c] * sqrt(precision[c]);
    for (int i = 0; i < BLOCK; i++) {
      double q = 1 / (3 + precision[c] * (x[i] - centre[c]) * (x[i] - centre[c]));
      closeness[c][i] = 4 * q;
      density[c][i] = height * q * q;
      norm[i] += density[c][i];
    }
  }
  for (int i = 0; i < BLOCK; i++) norm[i] = 1 / norm[i];
  for (int c = 0; c < COMPONENTS; c++) {
    double members = 0, weight = 0, first = 0, second = 0;
    for (int i = 0; i < BLOCK; i++) {
      double membership = density[c][i] * norm[i], w = membership * closeness[c][i];
      members += membership, weight += w, first += w * x[i], second += w * x[i] * x[i];
    }
    moments[c].members += members, moments[c].weight += weight, moments[c].first += first, moments[c].second += second;
  }
}

static void maximise(const Moments *moments, double count) {
  for (int c = 0; c < COMPONENTS; c++) {
    share[c] = moments[c].members / count;
    centre[c] = moments[c].first / moments[c].weight;
    precision[c] = 1 / (1e-3 + (moments[c].second - centre[c] * moments[c].first) / moments[c].members);
  }
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int b = 0; b < BLOCKS; b++)
    for (int i = 0; i < BLOCK; i++) samples[b][i] = i % COMPONENTS + 0.2 * (sin(b * BLOCK + i + rank) + sin(1.7 * i + b));
  for (int c = 0; c < COMPONENTS; c++) share[c] = 1.0 / COMPONENTS, centre[c] = c + 0.3, precision[c] = 2;
  for (int iteration = 0; iteration < ITERATIONS; iteration++) {
    Moments moments[COMPONENTS] = {0};
    for (int b = 0; b < BLOCKS; b++) expect(samples[b], moments);
    MPI_Allreduce(MPI_IN_PLACE, moments, 4 * COMPONENTS, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    maximise(moments, (double)ranks * BLOCKS * BLOCK);
  }
  double mean = 0;
  for (int c = 0; c < COMPONENTS; c++) mean += share[c] * centre[c];
  if (rank == 0) printf("result %.9g\n", mean);
  MPI_Finalize();
}
