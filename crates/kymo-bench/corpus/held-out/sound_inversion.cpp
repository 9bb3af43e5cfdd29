// The density under a gravity survey is found by Landweber iteration, without storing the matrix. The threads share the
// stations, and then the cells.
//
// build: clang++ -g -O3 -march=native -ffast-math -fopenmp
// threads: 2
// kind: none
#include <cmath>
#include <cstdio>
#include <numeric>
#include <vector>

constexpr int STATION_SIDE = 48, CELL_SIDE = 64, ITERATIONS = 340;
constexpr double DEPTH = 0.05;

struct Sheet {
  std::vector<double> x, y, value;

  explicit Sheet(int side) : value(side * side) {
    for (int i = 0; i < side * side; i++) {
      x.push_back((i % side + 0.5) / side);
      y.push_back((i / side + 0.5) / side);
    }
  }

  int size() const { return value.size(); }

  double pull_at(double px, double py) const {
    double pull = 0;
    for (int i = 0; i < size(); i++) {
      double r2 = (x[i] - px) * (x[i] - px) + (y[i] - py) * (y[i] - py) + DEPTH * DEPTH;
      pull += value[i] / (r2 * std::sqrt(r2));
    }
    return pull * DEPTH / size();
  }
};

static double reading_at(double x, double y) { return 1 / (1 + 30 * ((x - 0.4) * (x - 0.4) + (y - 0.6) * (y - 0.6))); }

int main() {
  Sheet misfit(STATION_SIDE), density(CELL_SIDE);
#pragma omp parallel
  for (int iteration = 0; iteration < ITERATIONS; iteration++) {
#pragma omp for schedule(dynamic, 32)
    for (int s = 0; s < misfit.size(); s++)
      misfit.value[s] = reading_at(misfit.x[s], misfit.y[s]) - density.pull_at(misfit.x[s], misfit.y[s]);
#pragma omp for schedule(dynamic, 32)
    for (int c = 0; c < density.size(); c++) density.value[c] += 0.02 * misfit.pull_at(density.x[c], density.y[c]);
  }
  std::printf("result %.9g\n", std::accumulate(density.value.begin(), density.value.end(), 0.0));
}
