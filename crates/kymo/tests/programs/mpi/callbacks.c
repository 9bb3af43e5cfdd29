/* Two ranks, of which one at a time communicates from a callback while the other does so plainly. All messages go from
   rank 0 to rank 1 with one tag, and each is a byte longer than the last, so that a wrong match shows. */
#include <mpi.h>
#include <stddef.h>

#define WORLD MPI_COMM_WORLD
static char buffer[64];
static int rank, sent;
static MPI_Request request;
static int (*callback_work)(void);

/* Optimised, the calls are tail calls, which return straight into MPI. */
static int pass_message(void) {
  static MPI_Status status;
  if (rank == 0) return MPI_Send(buffer, ++sent, MPI_CHAR, 1, 0, WORLD);
  return MPI_Recv(buffer, sizeof buffer, MPI_CHAR, 0, 0, WORLD, &status);
}

static int barrier(void) { return MPI_Barrier(WORLD); }

static int complete(void) { return MPI_Wait(&request, MPI_STATUS_IGNORE); }

static int on_delete(MPI_Comm communicator, int key, void *value, void *state) { return callback_work(); }

static void on_error(MPI_Comm *communicator, int *code, ...) { callback_work(); }

static MPI_Comm with_destructor(int *key) {
  MPI_Comm communicator;
  MPI_Comm_dup(MPI_COMM_SELF, &communicator);
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, key, NULL);
  MPI_Comm_set_attr(communicator, *key, NULL);
  return communicator;
}

static void inside_free(void) {
  int key;
  MPI_Comm communicator = with_destructor(&key);
  MPI_Comm_free(&communicator);
}

/* kymo does not wrap this call. */
static void inside_delete_attr(void) {
  int key;
  MPI_Comm communicator = with_destructor(&key);
  MPI_Comm_delete_attr(communicator, key);
}

/* There is no such rank. */
static void inside_rejected_send(void) { MPI_Send(buffer, 1, MPI_CHAR, 77, 0, WORLD); }

int main(int count, char **arguments) {
  void (*const ways[])(void) = {inside_free, inside_delete_attr, inside_rejected_send};
  int (*const works[])(void) = {pass_message, barrier};
  MPI_Errhandler handler;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_create_errhandler(on_error, &handler);
  MPI_Comm_set_errhandler(WORLD, handler);
  for (int hidden = 0; hidden < 2; hidden++) {
    for (int way = 0; way < 3; way++) {
      /* Only rank 0 has callbacks that enter barriers, so that no miscount is made up for by the other's. */
      for (int work = 0; work < 2 - hidden; work++) {
        callback_work = works[work];
        rank == hidden ? ways[way]() : (void)callback_work();
        pass_message();
      }
    }
  }

  /* A wildcard that is posted plainly, and completed by a callback. */
  if (rank == 0) pass_message();
  if (rank == 1) {
    MPI_Irecv(buffer, sizeof buffer, MPI_CHAR, MPI_ANY_SOURCE, 0, WORLD, &request);
    callback_work = complete;
    inside_free();
  }
  pass_message();
  barrier();
  return MPI_Finalize();
}
