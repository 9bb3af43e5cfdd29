// ping_pong BATCHES: two ranks pass 8 bytes back and forth. Prints the one-way latency of the best batch.
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUND_TRIPS = 1000 };

static double batch_seconds(int rank) {
  double ball = 0, start = MPI_Wtime();
  for (int trip = 0; trip < ROUND_TRIPS; trip++) {
    if (rank == 0) MPI_Send(&ball, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(&ball, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(&ball, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
  }
  return MPI_Wtime() - start;
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  int rank, batches = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double best = INFINITY;
  for (int batch = 0; batch < batches; batch++) {
    double seconds = batch_seconds(rank);
    if (seconds < best) best = seconds;
  }
  if (rank == 0) printf("latency_ns %f\nmessages %d\n", best * 1e9 / (2 * ROUND_TRIPS), 2 * ROUND_TRIPS * batches);
  MPI_Finalize();
  return 0;
}
