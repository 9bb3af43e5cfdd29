// Heat flows through a plate. Rank 0 saves its field at every step, a row a system call. The fix saves it only at the
// end.
//
// build: mpicc.openmpi -g -O3 -march=native
// mpi: openmpi
// ranks: 2
// kind: straggler
// function: write_checkpoint
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { ROWS = 4000, COLUMNS = 64, STEPS = 260, SWEEPS = 16 };

static double field[ROWS + 2][COLUMNS], spare[ROWS + 2][COLUMNS];

static void diffuse(double to[restrict][COLUMNS], double from[restrict][COLUMNS]) {
  for (int i = 1; i <= ROWS; i++)
    for (int j = 1; j < COLUMNS - 1; j++)
      to[i][j] = 0.25 * (from[i - 1][j] + from[i + 1][j] + from[i][j - 1] + from[i][j + 1]);
}

static void exchange_edges(int rank) {
  double *edge = field[rank == 0 ? ROWS : 1], *ghost = field[rank == 0 ? ROWS + 1 : 0];
  MPI_Sendrecv(edge, COLUMNS, MPI_DOUBLE, 1 - rank, 0, ghost, COLUMNS, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
}

static void write_checkpoint(void) {
  int file = open("plate.checkpoint", O_WRONLY | O_CREAT, 0644);
  for (int i = 1; i <= ROWS; i++)
    if (write(file, field[i], sizeof field[i]) < 0) MPI_Abort(MPI_COMM_WORLD, 1);
  close(file);
}

int main(int argc, char **argv) {
  int rank, is_fixed = argc > 1 && strcmp(argv[1], "fix") == 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int i = 0; i < ROWS + 2; i++)
    for (int j = 0; j < COLUMNS; j++) field[i][j] = spare[i][j] = j == 0 ? 400 : 300;
  for (int step = 1; step <= STEPS; step++) {
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
      diffuse(spare, field);
      diffuse(field, spare);
    }
    if (rank == 0 && (!is_fixed || step == STEPS)) write_checkpoint();
    exchange_edges(rank);
  }
  if (rank == 0) printf("result %.9g\n", field[ROWS / 2][COLUMNS / 2]);
  MPI_Finalize();
}
