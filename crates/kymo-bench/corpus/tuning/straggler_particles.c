// Ions in a trap. Space is cut in half, but three quarters of the ions are in rank 0's half. The fix cuts by count.
//
// build: mpicc.openmpi -g -O3 -march=native -ffast-math -lm
// mpi: openmpi
// ranks: 2
// kind: straggler
// function: push_ions
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { IONS = 40000, STEPS = 250, SUBSTEPS = 400 };
static const double DT = 1e-4;

static double x[IONS], y[IONS], vx[IONS], vy[IONS];

static void load_ions(int first, int count) {
  for (int i = 0; i < count; i++) {
    x[i] = (double)(first + i) / IONS - 0.75;
    y[i] = 0.3 * sin(first + i);
  }
}

static void push_ions(int count) {
  for (int substep = 0; substep < SUBSTEPS; substep++) {
    for (int i = 0; i < count; i++) {
      double r2 = 1 + x[i] * x[i] + y[i] * y[i];
      double pull = DT / (r2 * sqrt(r2));
      vx[i] -= pull * x[i];
      vy[i] -= pull * y[i];
      x[i] += DT * vx[i];
      y[i] += DT * vy[i];
    }
  }
}

static double kinetic_energy(int count) {
  double energy = 0;
  for (int i = 0; i < count; i++) energy += 0.5 * (vx[i] * vx[i] + vy[i] * vy[i]);
  MPI_Allreduce(MPI_IN_PLACE, &energy, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return energy;
}

int main(int argc, char **argv) {
  int rank, is_fixed = argc > 1 && strcmp(argv[1], "fix") == 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int cut = is_fixed ? IONS / 2 : IONS * 3 / 4;
  int count = rank == 0 ? cut : IONS - cut;
  load_ions(rank == 0 ? 0 : cut, count);
  double energy = 0;
  for (int step = 0; step < STEPS; step++) {
    push_ions(count);
    energy = kinetic_energy(count);
  }
  if (rank == 0) printf("result %.9g\n", energy);
  MPI_Finalize();
}
