// An atmosphere sends its wind to an ocean, and computes on in the hope that the message travels meanwhile. It does not
// move until the sender is back in MPI. The fix completes the send first.
//
// build: mpicc.openmpi -g -O3 -march=native -ffast-math -lm
// mpi: openmpi --mca btl_vader_single_copy_mechanism none
// ranks: 2
// kind: no_progress
// function: advance_atmosphere
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { POINTS = 30000, COUPLINGS = 100, SUBSTEPS = 500, ATMOSPHERE = 0, OCEAN = 1 };

static double wind[POINTS], surface_wind[POINTS], current[POINTS];

static void advance_atmosphere(double mean_current) {
  for (int substep = 0; substep < SUBSTEPS; substep++)
    for (int i = 0; i < POINTS; i++) wind[i] += 1e-4 * (mean_current + 1 - wind[i] / sqrt(1 + wind[i] * wind[i]));
}

static double advance_ocean(void) {
  for (int substep = 0; substep < SUBSTEPS; substep++) {
    for (int i = 0; i < POINTS; i++) {
      double slip = surface_wind[i] - current[i];
      current[i] += 1e-5 * slip / sqrt(1 + slip * slip);
    }
  }
  double sum = 0;
  for (int i = 0; i < POINTS; i++) sum += current[i];
  return sum / POINTS;
}

int main(int argc, char **argv) {
  int rank, is_fixed = argc > 1 && strcmp(argv[1], "fix") == 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int i = 0; i < POINTS; i++) wind[i] = 5 + sin(0.001 * i);
  double mean_current = 0;
  for (int coupling = 0; coupling < COUPLINGS; coupling++) {
    if (rank == ATMOSPHERE) {
      MPI_Request sending;
      memcpy(surface_wind, wind, sizeof wind);
      MPI_Isend(surface_wind, POINTS, MPI_DOUBLE, OCEAN, 0, MPI_COMM_WORLD, &sending);
      if (is_fixed) MPI_Wait(&sending, MPI_STATUS_IGNORE);
      advance_atmosphere(mean_current);
      MPI_Wait(&sending, MPI_STATUS_IGNORE);
    } else {
      MPI_Recv(surface_wind, POINTS, MPI_DOUBLE, ATMOSPHERE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      mean_current = advance_ocean();
    }
    MPI_Bcast(&mean_current, 1, MPI_DOUBLE, OCEAN, MPI_COMM_WORLD);
  }
  if (rank == 0) printf("result %.9g\n", mean_current);
  MPI_Finalize();
}
