// A master makes noisy signals, and a worker finds each one's strongest echo. The master waits for the answer before it
// makes the next signal. The fix makes the next one meanwhile.
//
// build: mpicc.mpich -g -O3 -march=native -ffast-math -lm
// mpi: mpich
// ranks: 2
// kind: serialised
// function: run_master, make_signal, strongest_echo
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { SAMPLES = 8192, TONES = 1800, LAGS = 4000, SIGNALS = 250, MASTER = 0, WORKER = 1 };

static double signal[SAMPLES];

static void make_signal(int number) {
  memset(signal, 0, sizeof signal);
  for (int tone = 1; tone <= TONES; tone++) {
    for (int i = 0; i < SAMPLES; i++) {
      double offset = 0.01 * (i - 11 * tone - number);
      signal[i] += offset / (1 + offset * offset);
    }
  }
}

static double strongest_echo(void) {
  double strongest = 0;
  for (int lag = 1; lag <= LAGS; lag++) {
    double overlap = 0;
    for (int i = 0; i < SAMPLES - lag; i++) overlap += signal[i] * signal[i + lag];
    strongest = fmax(strongest, overlap);
  }
  return strongest;
}

static double run_master(int overlaps) {
  double echo, total = 0;
  if (overlaps) make_signal(0);
  for (int number = 0; number < SIGNALS; number++) {
    if (!overlaps) make_signal(number);
    MPI_Send(signal, SAMPLES, MPI_DOUBLE, WORKER, 0, MPI_COMM_WORLD);
    if (overlaps && number + 1 < SIGNALS) make_signal(number + 1);
    MPI_Recv(&echo, 1, MPI_DOUBLE, WORKER, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    total += echo;
  }
  return total;
}

static void run_worker(void) {
  for (int number = 0; number < SIGNALS; number++) {
    MPI_Recv(signal, SAMPLES, MPI_DOUBLE, MASTER, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    double echo = strongest_echo();
    MPI_Send(&echo, 1, MPI_DOUBLE, MASTER, 0, MPI_COMM_WORLD);
  }
}

int main(int argc, char **argv) {
  int rank, is_fixed = argc > 1 && strcmp(argv[1], "fix") == 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == MASTER) printf("result %.9g\n", run_master(is_fixed));
  if (rank == WORKER) run_worker();
  MPI_Finalize();
}
