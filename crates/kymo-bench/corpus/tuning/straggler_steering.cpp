// A lattice of oscillators that an operator can stop with a file. Rank 0 naps at every step in case the file is about
// to appear. The fix looks for it without napping.
//
// build: mpicxx.mpich -g -O3 -march=native -ffast-math
// mpi: mpich
// ranks: 2
// kind: straggler
// function: is_told_to_stop
#include <mpi.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

constexpr int SITES = 20000, STEPS = 120, SUBSTEPS = 800;
constexpr double DT = 1e-3;

struct Lattice {
  std::vector<double> position = std::vector<double>(SITES), velocity = position;

  void advance() {
    for (int substep = 0; substep < SUBSTEPS; substep++) {
      for (int i = 1; i < SITES - 1; i++) {
        double x = position[i];
        velocity[i] += DT * (position[i - 1] + position[i + 1] - 2 * x - x * x * x);
      }
      for (int i = 0; i < SITES; i++) position[i] += DT * velocity[i];
    }
  }
};

static bool is_told_to_stop(bool naps) {
  if (naps) std::this_thread::sleep_for(std::chrono::milliseconds(4));
  return access("STOP", F_OK) == 0;
}

int main(int argc, char **argv) {
  bool is_fixed = argc > 1 && std::string(argv[1]) == "fix";
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  Lattice lattice;
  for (int i = 0; i < SITES; i++) lattice.position[i] = 0.1 * std::sin(0.01 * (rank + 1) * i);
  int stops = 0;
  for (int step = 0; step < STEPS && !stops; step++) {
    lattice.advance();
    if (rank == 0) stops = is_told_to_stop(!is_fixed);
    MPI_Bcast(&stops, 1, MPI_INT, 0, MPI_COMM_WORLD);
    double probe = lattice.position[SITES / 2], sum;
    MPI_Allreduce(&probe, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0 && step == STEPS - 1) std::printf("result %.9g\n", sum);
  }
  MPI_Finalize();
}
