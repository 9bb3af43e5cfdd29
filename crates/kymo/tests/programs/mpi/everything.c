/* Three ranks that leave every kind of event: regions, marks, a counter, OpenMP teams, messages and collectives. */
#include <kymo.h>
#include <mpi.h>
#include <time.h>

#define STEPS 5
#define AWKWARD "=a;\"b\" </script>\n\033[31m 7"

static volatile double sink;

__attribute__((no_instrument_function)) static double cpu_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

__attribute__((noinline)) static void work(double seconds) {
  for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
    for (int i = 0; i < 100000; i++) sink += i;
}

__attribute__((noinline)) static void exchange(int rank) {
  char out[100] = {0}, in[100], nothing;
  MPI_Request requests[3];
  MPI_Irecv(in, sizeof in, MPI_CHAR, (rank + 2) % 3, 7, MPI_COMM_WORLD, &requests[0]);
  MPI_Irecv(&nothing, 1, MPI_CHAR, MPI_PROC_NULL, 7, MPI_COMM_WORLD, &requests[1]);
  MPI_Issend(out, sizeof out, MPI_CHAR, (rank + 1) % 3, 7, MPI_COMM_WORLD, &requests[2]);
  MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
}

/* World ranks 2 and 0 are ranks 0 and 1 of one communicator, and rank 1 is alone in another. */
__attribute__((noinline)) static void use_communicators(int rank) {
  MPI_Comm half, across;
  MPI_Request request;
  double value = 0, sum;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
  if (rank == 2) MPI_Send(&value, 1, MPI_DOUBLE, 1, 8, half);
  if (rank == 0) MPI_Recv(&value, 1, MPI_DOUBLE, 0, 8, half, MPI_STATUS_IGNORE);
  MPI_Bcast(&value, 1, MPI_DOUBLE, 0, half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, rank == 1 ? 2 : 1, 0, &across);
  if (rank == 1) MPI_Send(&value, 1, MPI_DOUBLE, 1, 9, across);
  if (rank == 0) MPI_Recv(&value, 1, MPI_DOUBLE, 0, 9, across, MPI_STATUS_IGNORE);
  MPI_Iallreduce(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
  int rank, provided;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  kymo_counter *steps = kymo_counter_new("steps", "steps");
  kymo_mark(AWKWARD);
  for (int step = 0; step < STEPS; step++) {
    kymo_region_begin(AWKWARD);
#pragma omp parallel num_threads(2)
    {
      work(0.005 * (rank + 1));
#pragma omp barrier
    }
    exchange(rank);
    kymo_region_end(AWKWARD);
    kymo_counter_add(steps, 1);
  }
  kymo_mark("solved");
  use_communicators(rank);
  return MPI_Finalize();
}
