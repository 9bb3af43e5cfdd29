// Brownian dynamics of polymer chains. The forces are shared among the threads, but the random kicks are drawn by one.
// Each chain has its own generator, so the fix shares that loop too.
//
// build: gcc -g -O3 -march=native -ffast-math -fopenmp -lm
// threads: 2
// kind: serial
// function: draw_kicks
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { CHAINS = 1600, BEADS = 32, STEPS = 1000 };

typedef struct {
  double position[3][BEADS], kick[3][BEADS];
  uint64_t seed;
} Chain;

static Chain chains[CHAINS];

static inline double uniform(uint64_t *seed) {
  *seed = *seed * 6364136223846793005u + 1442695040888963407u;
  return (int64_t)(*seed >> 11) * 0x1p-52 - 1;
}

static void draw_kicks(Chain *chain) {
  uint64_t seed = chain->seed;
  for (int axis = 0; axis < 3; axis++) {
    for (int bead = 0; bead < BEADS; bead += 2) {
      double a, b, r2;
      do {
        a = uniform(&seed), b = uniform(&seed);
        r2 = a * a + b * b;
      } while (r2 >= 1 || r2 == 0);
      double scale = 0.1 * sqrt(-2 * log(r2) / r2);
      chain->kick[axis][bead] = a * scale;
      chain->kick[axis][bead + 1] = b * scale;
    }
  }
  chain->seed = seed;
}

static void move_chain(Chain *chain) {
  double *x = chain->position[0], *y = chain->position[1], *z = chain->position[2], force[3][BEADS];
  for (int i = 0; i < BEADS; i++) {
    double fx = 0, fy = 0, fz = 0;
    for (int j = 0; j < BEADS; j++) {
      double dx = x[i] - x[j], dy = y[i] - y[j], dz = z[i] - z[j];
      double repulsion = 0.02 / (1 + dx * dx + dy * dy + dz * dz);
      fx += repulsion * dx, fy += repulsion * dy, fz += repulsion * dz;
    }
    force[0][i] = fx, force[1][i] = fy, force[2][i] = fz;
  }
  for (int axis = 0; axis < 3; axis++) {
    double *p = chain->position[axis];
    for (int i = 1; i < BEADS; i++) force[axis][i] += p[i - 1] - p[i];
    for (int i = 0; i < BEADS - 1; i++) force[axis][i] += p[i + 1] - p[i];
    for (int i = 0; i < BEADS; i++) p[i] += 0.01 * force[axis][i] + chain->kick[axis][i];
  }
}

int main(int argc, char **argv) {
  int is_fixed = argc > 1 && strcmp(argv[1], "fix") == 0;
  for (int c = 0; c < CHAINS; c++) chains[c].seed = 0x9e3779b97f4a7c15u * (c + 1);
  for (int step = 0; step < STEPS; step++) {
    if (is_fixed) {
#pragma omp parallel for
      for (int c = 0; c < CHAINS; c++) draw_kicks(&chains[c]);
    } else {
      for (int c = 0; c < CHAINS; c++) draw_kicks(&chains[c]);
    }
#pragma omp parallel for
    for (int c = 0; c < CHAINS; c++) move_chain(&chains[c]);
  }
  double extent = 0;
  for (int c = 0; c < CHAINS; c++) extent += fabs(chains[c].position[0][BEADS - 1] - chains[c].position[0][0]);
  printf("result %.9g\n", extent / CHAINS);
}
