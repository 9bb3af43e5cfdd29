/* Point-to-point scenarios for two ranks, one for each argument. Every message of a channel has a size of its own,
   so that a wrong match shows. */
#include <assert.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
enum { ROOM = 1 << 17, THREADS = 3 };
static char out[ROOM], in[16][ROOM];
static int rank, other;

static void send_every_way(void) {
  static char buffer[4096];
  MPI_Request requests[8];
  int size;
  void *detached;
  MPI_Buffer_attach(buffer, sizeof buffer);
  MPI_Send(out, 1, MPI_CHAR, 1, 0, WORLD);
  MPI_Ssend(out, 2, MPI_CHAR, 1, 0, WORLD);
  MPI_Bsend(out, 3, MPI_CHAR, 1, 0, WORLD);
  MPI_Rsend(out, 4, MPI_CHAR, 1, 0, WORLD);
  MPI_Isend(out, 5, MPI_CHAR, 1, 0, WORLD, &requests[0]);
  MPI_Issend(out, 6, MPI_CHAR, 1, 0, WORLD, &requests[1]);
  MPI_Ibsend(out, 7, MPI_CHAR, 1, 0, WORLD, &requests[2]);
  MPI_Irsend(out, 8, MPI_CHAR, 1, 0, WORLD, &requests[3]);
  MPI_Isend(out, 25000, MPI_INT, 1, 0, WORLD, &requests[4]);
  MPI_Waitall(5, requests, MPI_STATUSES_IGNORE);
  MPI_Buffer_detach(&detached, &size);
}

static void receive_every_way(MPI_Request requests[9]) {
  int done = 0, index, count, indices[2];
  MPI_Status statuses[2];
  MPI_Wait(&requests[8], IGNORE);
  while (!done) MPI_Test(&requests[7], &done, IGNORE);
  for (done = 0; !done;) MPI_Testall(2, &requests[5], &done, statuses);
  MPI_Waitany(2, &requests[4], &index, IGNORE);
  for (done = 0; !done;) MPI_Testany(2, &requests[3], &index, &done, IGNORE);
  MPI_Waitsome(2, &requests[2], &count, indices, MPI_STATUSES_IGNORE);
  for (count = 0; !count;) MPI_Testsome(2, &requests[1], &count, indices, statuses);
  MPI_Waitall(9, requests, MPI_STATUSES_IGNORE);
}

static void forms(void) {
  MPI_Request requests[9];
  for (int i = 0; rank == 1 && i < 9; i++) MPI_Irecv(in[i], ROOM, MPI_CHAR, 0, 0, WORLD, &requests[i]);
  MPI_Barrier(WORLD);
  rank == 0 ? send_every_way() : receive_every_way(requests);
  MPI_Sendrecv(out, 10 + rank, MPI_CHAR, other, 1, in, ROOM, MPI_CHAR, other, 1, WORLD, IGNORE);
  MPI_Sendrecv_replace(in, 12, MPI_CHAR, other, 1, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);
  MPI_Sendrecv(out, 13, MPI_CHAR, rank, 2, in, ROOM, MPI_CHAR, rank, 2, WORLD, IGNORE);
  MPI_Sendrecv(out, 99, MPI_CHAR, MPI_PROC_NULL, 2, in, ROOM, MPI_CHAR, MPI_PROC_NULL, 2, WORLD, IGNORE);
  MPI_Sendrecv(out, 0, MPI_CHAR, other, 1, in, ROOM, MPI_CHAR, other, 1, WORLD, IGNORE);
}

static void persistent(void) {
  MPI_Request requests[2];
  MPI_Recv_init(in, ROOM, MPI_CHAR, MPI_ANY_SOURCE, 3, WORLD, &requests[0]);
  MPI_Send_init(out, 20, MPI_CHAR, other, 3, WORLD, &requests[1]);
  for (int i = 0; i < 5; i++) {
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Wait(&requests[0], IGNORE); /* idle by now */
  }
  MPI_Request_free(&requests[0]);
  MPI_Request_free(&requests[1]);
}

static void probes(void) {
  MPI_Message first, second;
  MPI_Request request;
  int found = 0;
  if (rank == 0) {
    for (int size = 1; size <= 4; size++) MPI_Send(out, size, MPI_CHAR, 1, 4, WORLD);
    return;
  }
  MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &first, IGNORE);
  while (!found) MPI_Improbe(0, 4, WORLD, &found, &second, IGNORE);
  MPI_Probe(0, MPI_ANY_TAG, WORLD, IGNORE);
  MPI_Recv(in, ROOM, MPI_CHAR, 0, 4, WORLD, IGNORE);
  for (found = 0; !found;) MPI_Iprobe(0, 4, WORLD, &found, IGNORE);
  MPI_Recv(in, ROOM, MPI_CHAR, 0, 4, WORLD, IGNORE);
  MPI_Imrecv(in, ROOM, MPI_CHAR, &second, &request);
  MPI_Wait(&request, IGNORE);
  MPI_Mrecv(in, ROOM, MPI_CHAR, &first, IGNORE);
  MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &first, IGNORE);
  MPI_Mrecv(in, ROOM, MPI_CHAR, &first, IGNORE);
}

/* Wildcards, a cancelled receive and two freed ones, all completed in reverse. */
static void wildcards(void) {
  MPI_Request requests[8], dropped;
  for (int i = 0; rank == 1 && i < 8; i++) {
    MPI_Irecv(in[i], ROOM, MPI_CHAR, i % 3 ? 0 : MPI_ANY_SOURCE, i % 4 ? 5 : MPI_ANY_TAG, WORLD, &requests[i]);
    if (i == 2) MPI_Cancel(&requests[i]);
  }
  if (rank == 1) {
    MPI_Irecv(in[8], ROOM, MPI_CHAR, MPI_ANY_SOURCE, 5, WORLD, &dropped);
    MPI_Cancel(&dropped);
    MPI_Request_free(&dropped);
  }
  MPI_Barrier(WORLD);
  for (int i = 7; i >= 0; i--) rank == 0 ? MPI_Send(out, 30 + i, MPI_CHAR, 1, 5, WORLD) : MPI_Wait(&requests[i], IGNORE);
  if (rank == 1) MPI_Recv(in, ROOM, MPI_CHAR, 0, 5, WORLD, IGNORE);
}

static void *exchange(void *number) {
  int tag = (int)(long)number;
  for (int round = 0; round < 40; round++) {
    MPI_Request requests[8];
    for (int i = 0; i < 4; i++) {
      MPI_Irecv(in[4 * tag + i], ROOM, MPI_CHAR, i % 2 ? other : MPI_ANY_SOURCE, tag, WORLD, &requests[i]);
      /* Both libraries give sends this small one shared request. */
      MPI_Isend(out, 4 * round + i, MPI_CHAR, other, tag, WORLD, &requests[4 + i]);
    }
    MPI_Waitall(8, requests, MPI_STATUSES_IGNORE);
  }
  return NULL;
}

static void threads(void) {
  pthread_t made[THREADS];
  for (long i = 0; i < THREADS; i++) pthread_create(&made[i], NULL, exchange, (void *)i);
  for (int i = 0; i < THREADS; i++) pthread_join(made[i], NULL);
}

/* One rank pauses while messages flow, with a receive pending across each edge. */
static void paused(void) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm made = WORLD;
  for (int size = 0; size < 30; size++) {
    if (rank == 1 && (size == 10 || size == 20)) MPI_Pcontrol(size == 20);
    if (size == 15) MPI_Comm_dup(WORLD, &made);
    MPI_Wait(&request, IGNORE);
    if (rank == 0) MPI_Send(out, size, MPI_CHAR, 1, 0, size % 2 ? made : WORLD);
    if (rank == 1) MPI_Irecv(in, ROOM, MPI_CHAR, 0, 0, size % 2 ? made : WORLD, &request);
    MPI_Barrier(WORLD);
  }
  MPI_Wait(&request, IGNORE);
}

/* Calls that MPI rejects, and a message that is too long. */
static void errors(void) {
  MPI_Request request;
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  assert(MPI_Send(out, 1, MPI_DATATYPE_NULL, other, 0, WORLD));
  assert(MPI_Send(out, 1, MPI_CHAR, 77, 0, WORLD));
  assert(MPI_Send(out, 1, MPI_CHAR, other, 0, MPI_COMM_NULL));
  assert(MPI_Irecv(in, -1, MPI_CHAR, other, 0, WORLD, &request));
  assert(MPI_Recv(in, 1, MPI_DATATYPE_NULL, MPI_ANY_SOURCE, 0, WORLD, IGNORE));
  assert(MPI_Recv(in, 1, MPI_DATATYPE_NULL, other, 0, WORLD, IGNORE));
  assert(MPI_Wait(NULL, IGNORE));
  assert(MPI_Bcast(in, 1, MPI_CHAR, 77, WORLD));
  if (rank == 0) {
    assert(MPI_Allgather(out, 1, MPI_DATATYPE_NULL, in, 1, MPI_DATATYPE_NULL, WORLD)); /* A reduction crashes MPICH 5. */
    MPI_Send(out, 8, MPI_CHAR, 1, 0, WORLD);
    MPI_Send(out, 9, MPI_CHAR, 1, 0, WORLD);
  } else {
    assert(MPI_Recv(in, 4, MPI_CHAR, 0, 0, WORLD, IGNORE));
    MPI_Recv(in, 9, MPI_CHAR, 0, 0, WORLD, IGNORE);
  }
  MPI_Barrier(WORLD);
}

/* Ten million polls for messages that are sent only after them. */
static void polls(void) {
  MPI_Request request;
  int found = 0;
  if (rank == 0) {
    while (access("polled", F_OK)) usleep(1000);
    MPI_Send(out, 5, MPI_CHAR, 1, 0, WORLD);
    return;
  }
  MPI_Irecv(in, ROOM, MPI_CHAR, 0, 0, WORLD, &request);
  for (int i = 0; i < 5000000; i++) {
    MPI_Iprobe(0, 1, WORLD, &found, IGNORE);
    MPI_Test(&request, &found, IGNORE);
  }
  fclose(fopen("polled", "w"));
  while (!found) MPI_Test(&request, &found, IGNORE);
}

/* Messages to itself need no second core, so they come fast even on a busy machine. */
static void flood(void) {
  for (int i = 0; rank == 0 && i < 1000000; i++) {
    MPI_Sendrecv(out, i % 2 ? 8 : 100, MPI_CHAR, 0, 0, in, ROOM, MPI_CHAR, 0, 0, WORLD, IGNORE);
  }
  usleep(10000);
  MPI_Sendrecv(out, 77, MPI_CHAR, rank, 0, in, ROOM, MPI_CHAR, rank, 0, WORLD, IGNORE);
}

#if MPI_VERSION >= 4
static void version_4(void) {
  MPI_Request requests[2];
  MPI_Irecv_c(in, ROOM, MPI_CHAR, other, 0, WORLD, &requests[0]);
  MPI_Send_c(out, 40, MPI_CHAR, other, 0, WORLD);
  MPI_Isendrecv(out, 41, MPI_CHAR, other, 0, in[1], 41, MPI_CHAR, other, 0, WORLD, &requests[1]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  MPI_Count counts[2] = {7, 7};
  MPI_Aint offsets[2] = {0, 7};
  MPI_Alltoallv_init_c(out, counts, offsets, MPI_CHAR, in, counts, offsets, MPI_CHAR, WORLD, MPI_INFO_NULL, requests);
  for (int i = 0; i < 3; i++) {
    MPI_Start(requests);
    MPI_Wait(requests, IGNORE);
  }
  MPI_Request_free(requests);
}
#endif

int main(int argc, char **argv) {
  int provided, level = strcmp(argv[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE;
  MPI_Init_thread(&argc, &argv, level, &provided);
  assert(provided >= level);
  MPI_Comm_rank(WORLD, &rank);
  other = 1 - rank;
  for (int i = 1; i < argc; i++) {
#define SCENARIO(name) if (!strcmp(argv[i], #name)) name();
    SCENARIO(forms) SCENARIO(persistent) SCENARIO(probes) SCENARIO(wildcards) SCENARIO(threads)
    SCENARIO(paused) SCENARIO(errors) SCENARIO(polls) SCENARIO(flood)
#if MPI_VERSION >= 4
    SCENARIO(version_4)
#endif
  }
  return MPI_Finalize();
}
