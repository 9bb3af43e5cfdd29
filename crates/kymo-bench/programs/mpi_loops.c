// mpi_loops LOOP TURNS: two ranks do nothing but call MPI. Prints the time that the loop took.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { PENDING = 256, FACES = 6 };

static int rank, peer, flag, which;
static double mine[PENDING], theirs[PENDING];
static MPI_Request requests[PENDING];

static void post_receives(int count) {
  for (int tag = 0; tag < count; tag++) MPI_Irecv(theirs + tag, 1, MPI_DOUBLE, peer, tag, WORLD, requests + tag);
}

static void answer_receives(int count) {
  MPI_Barrier(WORLD);
  for (int tag = 0; tag < count; tag++) MPI_Send(mine, 1, MPI_DOUBLE, peer, tag, WORLD);
  MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

static void test(long turns) {
  post_receives(1);
  while (turns--) MPI_Test(requests, &flag, MPI_STATUS_IGNORE);
  answer_receives(1);
}

static void testany(long turns) {
  post_receives(PENDING);
  while (turns--) MPI_Testany(PENDING, requests, &which, &flag, MPI_STATUS_IGNORE);
  answer_receives(PENDING);
}

static void iprobe(long turns) {
  while (turns--) MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &flag, MPI_STATUS_IGNORE);
}

static void halo(long turns) {
  while (turns--) {
    MPI_Irecv(theirs, 1, MPI_DOUBLE, peer, 0, WORLD, requests);
    MPI_Isend(mine, 1, MPI_DOUBLE, peer, 0, WORLD, requests + 1);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
}

static void allreduce(long turns) {
  while (turns--) MPI_Allreduce(mine, theirs, 1, MPI_DOUBLE, MPI_SUM, WORLD);
}

static void pingpong(long turns) {
  while (turns--) {
    if (rank == 0) MPI_Send(mine, 1, MPI_DOUBLE, peer, 0, WORLD);
    MPI_Recv(theirs, 1, MPI_DOUBLE, peer, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(mine, 1, MPI_DOUBLE, peer, 0, WORLD);
  }
}

static void persistent(long turns) {
  MPI_Recv_init(theirs, 1, MPI_DOUBLE, peer, 0, WORLD, requests);
  MPI_Send_init(mine, 1, MPI_DOUBLE, peer, 0, WORLD, requests + 1);
  while (turns--) {
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
}

static void waitany(long turns) {
  while (turns--) {
    post_receives(FACES);
    for (int tag = 0; tag < FACES; tag++) MPI_Send(mine, 1, MPI_DOUBLE, peer, tag, WORLD);
    for (int face = 0; face < FACES; face++) MPI_Waitany(FACES, requests, &which, MPI_STATUS_IGNORE);
  }
}

static void wildcard(long turns) {
  MPI_Status status;
  while (turns--) {
    MPI_Send(mine, 1, MPI_DOUBLE, peer, turns % FACES, WORLD);
    MPI_Recv(theirs, 1, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
  }
}

static void alltoall(long turns) {
  while (turns--) MPI_Alltoall(mine, 4, MPI_DOUBLE, theirs, 4, MPI_DOUBLE, WORLD);
}

#define LOOP(name) {#name, name}
static const struct {
  const char *name;
  void (*run)(long);
} LOOPS[] = {LOOP(test),     LOOP(testany),    LOOP(iprobe),  LOOP(halo),     LOOP(allreduce),
             LOOP(pingpong), LOOP(persistent), LOOP(waitany), LOOP(wildcard), LOOP(alltoall)};

int main(int argc, char **argv) {
  for (size_t at = 0; argc == 3 && at < sizeof LOOPS / sizeof *LOOPS; at++) {
    if (strcmp(argv[1], LOOPS[at].name) != 0) continue;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    peer = 1 - rank;
    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    LOOPS[at].run(atol(argv[2]));
    if (rank == 0) printf("loop_s %f\n", MPI_Wtime() - start);
    return MPI_Finalize();
  }
  return 2;
}
