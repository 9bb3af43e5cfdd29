// The energy of a cluster, over each pair of atoms once. The first thread's half of the rows holds three quarters of
// the pairs. The fix deals the rows out a few at a time.
//
// build: clang -g -O3 -march=native -ffast-math -fopenmp -lm
// threads: 2
// kind: thread_imbalance
// function: cluster_energy, energy_with_later_atoms
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { ATOMS = 13000, STEPS = 120 };

static double x[ATOMS], y[ATOMS], z[ATOMS];

static double energy_with_later_atoms(int i) {
  double energy = 0;
  for (int j = i + 1; j < ATOMS; j++) {
    double dx = x[i] - x[j], dy = y[i] - y[j], dz = z[i] - z[j];
    double r2 = dx * dx + dy * dy + dz * dz, inverse6 = 1 / (r2 * r2 * r2);
    energy += 4 * inverse6 * (inverse6 - 1);
  }
  return energy;
}

static double cluster_energy(int rows_at_a_time) {
  double energy = 0;
#pragma omp parallel for schedule(static, rows_at_a_time) reduction(+ : energy)
  for (int i = 0; i < ATOMS; i++) energy += energy_with_later_atoms(i);
  return energy;
}

static void place_atoms(double spacing) {
  for (int i = 0; i < ATOMS; i++) {
    x[i] = spacing * (i % 20);
    y[i] = spacing * (i / 20 % 20);
    z[i] = spacing * (i / 400);
  }
}

int main(int argc, char **argv) {
  int is_fixed = argc > 1 && strcmp(argv[1], "fix") == 0;
  double lowest = 0;
  for (int step = 0; step < STEPS; step++) {
    place_atoms(1 + 0.002 * step);
    lowest = fmin(lowest, cluster_energy(is_fixed ? 8 : ATOMS / 2));
  }
  printf("result %.9g\n", lowest);
}
