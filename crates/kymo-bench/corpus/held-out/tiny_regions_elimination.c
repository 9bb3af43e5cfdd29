// The response of a resistor network is solved for many loads. The threads share the rows under each pivot of a small
// matrix, and so meet at every pivot. The fix gives each thread whole systems.
//
// build: clang -g -O3 -march=native -ffast-math -fopenmp -lm
// threads: 2
// kind: tiny_regions
// function: eliminate_in_parallel
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NODES = 199, LOADS = 3300 };

// The last column is the right-hand side.
typedef double System[NODES][NODES + 1];

static System network;

static void build_network(void) {
  for (int i = 0; i < NODES; i++) {
    for (int j = 0; j < NODES; j++) {
      if (j == i) continue;
      double conductance = 1.0 / (1 + abs(i - j));
      network[i][j] = -conductance;
      network[i][i] += conductance;
    }
  }
  network[0][NODES] = 1;
}

static inline void subtract_row(double *restrict row, const double *restrict pivot_row, int pivot) {
  double factor = row[pivot] / pivot_row[pivot];
  for (int j = pivot + 1; j <= NODES; j++) row[j] -= factor * pivot_row[j];
}

static void eliminate_in_parallel(System a) {
  for (int pivot = 0; pivot < NODES - 1; pivot++) {
#pragma omp parallel for
    for (int i = pivot + 1; i < NODES; i++) subtract_row(a[i], a[pivot], pivot);
  }
}

static void eliminate(System a) {
  for (int pivot = 0; pivot < NODES - 1; pivot++)
    for (int i = pivot + 1; i < NODES; i++) subtract_row(a[i], a[pivot], pivot);
}

static double output_voltage(int load, void (*triangulate)(System)) {
  System a;
  memcpy(a, network, sizeof a);
  for (int i = 0; i < NODES; i++) a[i][i] += 0.01 + (double)load / LOADS;
  triangulate(a);
  return a[NODES - 1][NODES] / a[NODES - 1][NODES - 1];
}

int main(int argc, char **argv) {
  double sum = 0;
  build_network();
  if (argc > 1 && strcmp(argv[1], "fix") == 0) {
#pragma omp parallel for reduction(+ : sum)
    for (int load = 0; load < LOADS; load++) sum += output_voltage(load, eliminate);
  } else {
    for (int load = 0; load < LOADS; load++) sum += output_voltage(load, eliminate_in_parallel);
  }
  printf("result %.9g\n", sum / LOADS);
}
