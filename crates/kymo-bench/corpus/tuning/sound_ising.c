// Monte Carlo on the Ising model. Each rank has a replica, and they average the magnetisation now and then.
//
// build: mpicc.mpich -g -O3 -march=native -lm
// mpi: mpich
// ranks: 2
// kind: none
#include <math.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { SIDE = 256, MEASUREMENTS = 90, SWEEPS = 60 };
static const double TEMPERATURE = 2.1;

static int8_t spins[SIDE][SIDE];
// Indexed by how many neighbours agree with the spin. The chances are out of 2^32.
static uint64_t flip_chances[5];

static uint32_t next_random(uint64_t *state) {
  *state = *state * 6364136223846793005 + 1442695040888963407;
  return *state >> 32;
}

static void sweep(uint64_t *random) {
  for (unsigned i = 0; i < SIDE; i++) {
    for (unsigned j = 0; j < SIDE; j++) {
      int around = spins[(i + 1) % SIDE][j] + spins[(i - 1) % SIDE][j] + spins[i][(j + 1) % SIDE] +
                   spins[i][(j - 1) % SIDE];
      if (next_random(random) < flip_chances[(spins[i][j] * around + 4) / 2]) spins[i][j] *= -1;
    }
  }
}

static long total_magnetisation(void) {
  long total = 0;
  for (int i = 0; i < SIDE; i++)
    for (int j = 0; j < SIDE; j++) total += spins[i][j];
  MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  return total;
}

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  memset(spins, 1, sizeof spins);
  for (int agreeing = 0; agreeing < 5; agreeing++)
    flip_chances[agreeing] = 0x1p32 * fmin(1, exp((8 - 4 * agreeing) / TEMPERATURE));
  uint64_t random = rank + 1;
  long sum = 0;
  for (int measurement = 0; measurement < MEASUREMENTS; measurement++) {
    for (int pass = 0; pass < SWEEPS; pass++) sweep(&random);
    sum += total_magnetisation();
  }
  if (rank == 0) printf("result %ld\n", sum / MEASUREMENTS);
  MPI_Finalize();
}
