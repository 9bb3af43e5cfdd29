// A flame circles a ring of cells, and only those that burn need chemistry. Each rank has half of the ring, so the work
// moves from one to the other. The fix deals the cells out in turn.
//
// build: mpicxx.openmpi -g -O3 -march=native -ffast-math
// mpi: openmpi
// ranks: 2
// kind: moving_imbalance
// function: react
#include <mpi.h>

#include <array>
#include <cstdio>
#include <string>
#include <vector>

constexpr int CELLS = 1000, FLAME_CELLS = 200, FLAME_SPEED = 50, SPECIES = 128, STEPS = 200, SUBSTEPS = 2000;

struct Cell {
  int index;
  std::array<double, SPECIES> fractions;
};

static bool is_burning(const Cell &cell, int step) { return (cell.index + step * FLAME_SPEED) % CELLS < FLAME_CELLS; }

static void react(Cell &cell) {
  double *fractions = cell.fractions.data();
  for (int substep = 0; substep < SUBSTEPS; substep++) {
    for (int s = 0; s < SPECIES; s++) {
      double y = fractions[s];
      fractions[s] = y + 1e-4 * (1 - y) * y / (0.5 + y * y);
    }
  }
}

static double total_product(const std::vector<Cell> &cells) {
  double total = 0;
  for (const Cell &cell : cells) total += cell.fractions.back();
  MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return total;
}

int main(int argc, char **argv) {
  bool is_fixed = argc > 1 && std::string(argv[1]) == "fix";
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  std::vector<Cell> cells;
  for (int index = 0; index < CELLS; index++) {
    int owner = is_fixed ? index % ranks : index * ranks / CELLS;
    if (owner != rank) continue;
    cells.push_back({index, {}});
    cells.back().fractions.fill(0.01 + 1e-5 * index);
  }
  double product = 0;
  for (int step = 0; step < STEPS; step++) {
    for (Cell &cell : cells)
      if (is_burning(cell, step)) react(cell);
    product = total_product(cells);
  }
  if (rank == 0) std::printf("result %.9g\n", product);
  MPI_Finalize();
}
