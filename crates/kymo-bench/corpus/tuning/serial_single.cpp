// Boundary elements. One thread assembles the matrix in a `single` while the other waits. The fix shares out its rows.
//
// build: clang++ -g -O3 -march=native -ffast-math -fopenmp
// threads: 2
// kind: serial
// function: assemble_row
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

constexpr int PANELS = 600, QUADRATURE_POINTS = 16, STEPS = 300, ITERATIONS = 60;

static std::vector<double> influence(PANELS * PANELS), charge(PANELS, 1), update(PANELS);

static void assemble_row(int row, double gap) {
  double *entries = &influence[row * PANELS];
  std::fill_n(entries, PANELS, 0);
  for (int point = 0; point < QUADRATURE_POINTS; point++) {
    double place = row + (point + 0.5) / QUADRATURE_POINTS;
    for (int column = 0; column < PANELS; column++) {
      double distance = 0.01 * (place - column);
      entries[column] += 1e-5 / std::sqrt(distance * distance + gap * gap);
    }
  }
}

static double potential_at(int row) {
  const double *entries = &influence[row * PANELS], *charges = charge.data();
  double potential = 0;
  for (int column = 0; column < PANELS; column++) potential += entries[column] * charges[column];
  return potential;
}

int main(int argc, char **argv) {
  bool is_fixed = argc > 1 && std::string(argv[1]) == "fix";
#pragma omp parallel
  for (int step = 0; step < STEPS; step++) {
    double gap = 0.5 + 1e-3 * step;
    if (is_fixed) {
#pragma omp for
      for (int row = 0; row < PANELS; row++) assemble_row(row, gap);
    } else {
#pragma omp single
      for (int row = 0; row < PANELS; row++) assemble_row(row, gap);
    }
    for (int iteration = 0; iteration < ITERATIONS; iteration++) {
#pragma omp for
      for (int row = 0; row < PANELS; row++) update[row] = 1 - potential_at(row);
#pragma omp for
      for (int row = 0; row < PANELS; row++) charge[row] = update[row];
    }
  }
  std::printf("result %.9g\n", std::accumulate(charge.begin(), charge.end(), 0.0));
}
