// Gas cools at rates from a table. In every twenty-fifth step both ranks build the table again, though it never
// changes. The fix keeps it.
//
// build: mpicxx.mpich -g -O3 -march=native -ffast-math
// mpi: mpich
// ranks: 2
// kind: slow_steps
// function: build_cooling_table
#include <mpi.h>

#include <cstdio>
#include <string>
#include <vector>

constexpr int CELLS = 30000, SUBCYCLES = 500, ENTRIES = 4096, TRANSITIONS = 90000, STEPS = 300, TABLE_LIFE = 25;

static void build_cooling_table(std::vector<double> &table) {
  table.assign(ENTRIES, 0);
  double *rates = table.data();
  for (int transition = 0; transition < TRANSITIONS; transition++) {
    double centre = 0.2 * transition;
    for (int entry = 0; entry < ENTRIES; entry++) rates[entry] += 1e-5 / (100 + (entry - centre) * (entry - centre));
  }
}

static double cool(std::vector<double> &gas, const std::vector<double> &table) {
  double *temperatures = gas.data(), total = 0;
  double rate = table[static_cast<int>(temperatures[0]) % ENTRIES];
  for (int subcycle = 0; subcycle < SUBCYCLES; subcycle++)
    for (int i = 0; i < CELLS; i++) temperatures[i] /= 1 + rate * temperatures[i] * 1e-3;
  for (int i = 0; i < CELLS; i++) total += temperatures[i];
  return total;
}

int main(int argc, char **argv) {
  bool is_fixed = argc > 1 && std::string(argv[1]) == "fix";
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::vector<double> gas(CELLS), table;
  for (int i = 0; i < CELLS; i++) gas[i] = 3000 + (i + rank) % 1000;
  double heat = 0;
  for (int step = 0; step < STEPS; step++) {
    if (step == 0 || (!is_fixed && step % TABLE_LIFE == 0)) build_cooling_table(table);
    heat = cool(gas, table);
    MPI_Allreduce(MPI_IN_PLACE, &heat, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }
  if (rank == 0) std::printf("result %.9g\n", heat);
  MPI_Finalize();
}
