// A nonlinear diffusion problem is solved with finite elements. One lock guards the global residual, and is held while
// an element is integrated. The fix holds it only to add the element's share.
//
// build: g++ -g -O3 -march=native -ffast-math -fopenmp
// threads: 2
// kind: lock_contention
// function: Assembler::add_element, Assembler::integrate
#include <omp.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

constexpr int SIDE = 24, NODES = (SIDE + 1) * (SIDE + 1), POINTS = 64, ITERATIONS = 180;

class Assembler {
 public:
  std::vector<double> residual = std::vector<double>(NODES);

  explicit Assembler(bool locks_late) : locks_late(locks_late) { omp_init_lock(&lock); }
  ~Assembler() { omp_destroy_lock(&lock); }

  void add_element(int element, const std::vector<double> &field) {
    int corner = element / SIDE * (SIDE + 1) + element % SIDE;
    std::array<int, 4> nodes = {corner, corner + 1, corner + SIDE + 1, corner + SIDE + 2};
    if (!locks_late) omp_set_lock(&lock);
    std::array<double, 4> share = integrate(field[nodes[0]], field[nodes[1]], field[nodes[2]], field[nodes[3]]);
    if (locks_late) omp_set_lock(&lock);
    for (int n = 0; n < 4; n++) residual[nodes[n]] += share[n];
    omp_unset_lock(&lock);
  }

 private:
  static std::array<double, 4> integrate(double a, double b, double c, double d) {
    double ra = 0, rb = 0, rc = 0, rd = 0;
    for (int j = 0; j < POINTS; j++) {
      for (int i = 0; i < POINTS; i++) {
        double s = (i + 0.5) / POINTS, t = (j + 0.5) / POINTS;
        double gx = (b - a) * (1 - t) + (d - c) * t, gy = (c - a) * (1 - s) + (d - b) * s;
        double k = std::pow(1 + gx * gx + gy * gy, -0.3) / (POINTS * POINTS);
        ra -= k * (gx * (1 - t) + gy * (1 - s));
        rb += k * (gx * (1 - t) - gy * s);
        rc += k * (gy * (1 - s) - gx * t);
        rd += k * (gx * t + gy * s);
      }
    }
    return {ra, rb, rc, rd};
  }

  bool locks_late;
  omp_lock_t lock;
};

int main(int argc, char **argv) {
  Assembler assembler(argc > 1 && std::string(argv[1]) == "fix");
  std::vector<double> field(NODES);
  for (int iteration = 0; iteration < ITERATIONS; iteration++) {
    assembler.residual.assign(NODES, -0.02);
#pragma omp parallel for schedule(dynamic, 4)
    for (int element = 0; element < SIDE * SIDE; element++) assembler.add_element(element, field);
    // The first row of nodes is held at zero.
    for (int node = SIDE + 1; node < NODES; node++) field[node] -= 0.3 * assembler.residual[node];
  }
  std::printf("result %.9g\n", std::accumulate(field.begin(), field.end(), 0.0));
}
