// Conjugate gradients on the five-point Laplacian, with every loop shared among the threads.
//
// build: gcc -g -O3 -march=native -ffast-math -fopenmp
// threads: 2
// kind: none
#include <stdio.h>

enum { SIDE = 1000, POINTS = SIDE * SIDE, ITERATIONS = 2500 };

static double solution[POINTS], residual[POINTS], direction[POINTS], product[POINTS];

// Gives the direction's dot product with the result.
static double apply_laplacian(void) {
  double curvature = 0;
#pragma omp parallel for reduction(+ : curvature)
  for (int p = SIDE; p < POINTS - SIDE; p++) {
    product[p] = 4 * direction[p] - direction[p - 1] - direction[p + 1] - direction[p - SIDE] - direction[p + SIDE];
    curvature += direction[p] * product[p];
  }
  return curvature;
}

// Gives the new residual's squared norm.
static double descend(double length) {
  double norm = 0;
#pragma omp parallel for reduction(+ : norm)
  for (int p = SIDE; p < POINTS - SIDE; p++) {
    solution[p] += length * direction[p];
    residual[p] -= length * product[p];
    norm += residual[p] * residual[p];
  }
  return norm;
}

static void turn(double memory) {
#pragma omp parallel for
  for (int p = SIDE; p < POINTS - SIDE; p++) direction[p] = residual[p] + memory * direction[p];
}

int main(void) {
  double norm = 0;
#pragma omp parallel for reduction(+ : norm)
  for (int p = SIDE; p < POINTS - SIDE; p++) {
    residual[p] = direction[p] = 1 + p % 7;
    norm += residual[p] * residual[p];
  }
  for (int iteration = 0; iteration < ITERATIONS; iteration++) {
    double next_norm = descend(norm / apply_laplacian());
    turn(next_norm / norm);
    norm = next_norm;
  }
  printf("result %.9g\n", solution[POINTS / 2]);
}
