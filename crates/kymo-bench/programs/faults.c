// faults FAULT planted|mended: a program with one kind of fault, or without it. Prints the time of its main loop.
#define _GNU_SOURCE
#include <mpi.h>
#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

enum { STEPS = 100, STEP_WORK = 2000000, NUMBERS = 10000 };

__attribute__((noinline)) static void work(long amount) {
  double sum = 0;
  for (long i = 0; i < amount; i++) sum = sum * 0.5 + 1;
  volatile double kept = sum;
  (void)kept;
}

// Of two shares that add up to 2.
static long share(int who, int is_planted) { return STEP_WORK * (!is_planted ? 1 : who == 0 ? 1.6 : 0.4); }

static void swap_numbers(int rank, int batch) {
  static double out[NUMBERS], in[NUMBERS];
  for (int first = 0; first < NUMBERS; first += batch)
    MPI_Sendrecv(out + first, batch, MPI_DOUBLE, 1 - rank, 0, in + first, batch, MPI_DOUBLE, 1 - rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void send_numbers(int rank, int batch) {
  static double numbers[NUMBERS];
  for (int first = 0; first < NUMBERS; first += batch) {
    if (rank == 0) MPI_Send(numbers + first, batch, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
    if (rank == 1) MPI_Recv(numbers + first, batch, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

static void rank_step(const char *fault, int is_planted, int rank) {
  work(strcmp(fault, "straggler") == 0 ? share(rank, is_planted) : STEP_WORK);
  if (strcmp(fault, "tiny_messages") == 0) swap_numbers(rank, is_planted ? 1 : NUMBERS);
  if (strcmp(fault, "tiny_messages one way") == 0) send_numbers(rank, is_planted ? 1 : NUMBERS);
  MPI_Barrier(MPI_COMM_WORLD);
}

static void thread_step(const char *fault, int is_planted) {
  int is_serial = is_planted && strcmp(fault, "serial") == 0;
  if (is_serial) work(2 * STEP_WORK);
#pragma omp parallel num_threads(2)
  {
    if (!is_serial) work(STEP_WORK);
    work(share(omp_get_thread_num(), is_planted && strcmp(fault, "thread_imbalance") == 0));
  }
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  const char *fault = argv[1];
  int rank = 0, is_planted = strcmp(argv[2], "planted") == 0;
  int has_ranks = strcmp(fault, "straggler") == 0 || strstr(fault, "tiny_messages");
  if (is_planted && strcmp(fault, "shared_core") == 0) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) != 0) return 1;
  }
  if (has_ranks) MPI_Init(&argc, &argv), MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double start = omp_get_wtime();
  for (int step = 0; step < STEPS; step++) has_ranks ? rank_step(fault, is_planted, rank) : thread_step(fault, is_planted);
  if (rank == 0) printf("seconds %f\n", omp_get_wtime() - start);
  if (has_ranks) MPI_Finalize();
  return 0;
}
