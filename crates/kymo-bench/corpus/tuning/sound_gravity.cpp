// Stars on a plane pull at each other. Each rank moves an equal share, and all gather the new positions.
//
// build: mpicxx.mpich -g -O3 -march=native -ffast-math
// mpi: mpich
// ranks: 2
// kind: none
#include <mpi.h>

#include <cmath>
#include <cstdio>
#include <vector>

constexpr int STARS = 4096, STEPS = 330;
constexpr double DT = 1e-5;

struct Galaxy {
  std::vector<double> x = std::vector<double>(STARS), y = x, vx = x, vy = x;

  void accelerate(int star) {
    double ax = 0, ay = 0;
    for (int other = 0; other < STARS; other++) {
      double dx = x[other] - x[star], dy = y[other] - y[star];
      double r2 = 0.01 + dx * dx + dy * dy, pull = 1 / (r2 * std::sqrt(r2));
      ax += pull * dx;
      ay += pull * dy;
    }
    vx[star] += DT * ax;
    vy[star] += DT * ay;
  }

  void advance(int first, int count) {
    for (int star = first; star < first + count; star++) accelerate(star);
    for (int star = first; star < first + count; star++) {
      x[star] += DT * vx[star];
      y[star] += DT * vy[star];
    }
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DOUBLE, x.data(), count, MPI_DOUBLE, MPI_COMM_WORLD);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DOUBLE, y.data(), count, MPI_DOUBLE, MPI_COMM_WORLD);
  }
};

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  Galaxy galaxy;
  for (int star = 0; star < STARS; star++) {
    galaxy.x[star] = std::sqrt(star) * std::cos(2.4 * star);
    galaxy.y[star] = std::sqrt(star) * std::sin(2.4 * star);
  }
  for (int step = 0; step < STEPS; step++) galaxy.advance(rank * STARS / ranks, STARS / ranks);
  if (rank == 0) std::printf("result %.9g\n", galaxy.x[1]);
  MPI_Finalize();
}
