/* Collectives, communicators, windows and files for three ranks, one scenario for each argument. Arguments that are
   not significant at a rank are null there. */
#include <mpi.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define NO_TYPE MPI_DATATYPE_NULL
static int out[1024], in[1024], rank;
static const int rising[] = {1, 2, 3}, offsets[] = {0, 64, 128};

static void collectives(void) {
  int pairs[] = {rank + 1, rank + 2, rank + 3}, own[] = {rank + 1, rank + 1, rank + 1}, ones[] = {1, 1, 1};
  MPI_Datatype by_rank[] = {MPI_CHAR, MPI_SHORT, MPI_INT}, mine[] = {by_rank[rank], by_rank[rank], by_rank[rank]};
  int is_root = rank == 1;
  MPI_Request request;
  MPI_Barrier(WORLD);
  MPI_Bcast(in, 5, MPI_INT, 1, WORLD);
  MPI_Reduce(is_root ? MPI_IN_PLACE : out, in, 6, MPI_INT, MPI_SUM, 1, WORLD);
  MPI_Allreduce(MPI_IN_PLACE, in, 2, MPI_INT, MPI_SUM, WORLD);
  if (is_root) {
    MPI_Gatherv(MPI_IN_PLACE, 99, NO_TYPE, in, rising, offsets, MPI_INT, 1, WORLD);
    MPI_Scatterv(out, rising, offsets, MPI_INT, MPI_IN_PLACE, 99, NO_TYPE, 1, WORLD);
  } else {
    MPI_Gatherv(out, rank + 1, MPI_INT, NULL, NULL, NULL, NO_TYPE, 1, WORLD);
    MPI_Scatterv(NULL, NULL, NULL, NO_TYPE, in, rank + 1, MPI_INT, 1, WORLD);
  }
  MPI_Allgatherv(MPI_IN_PLACE, 99, NO_TYPE, in, rising, offsets, MPI_INT, WORLD);
  MPI_Alltoall(MPI_IN_PLACE, 99, NO_TYPE, in, 3, MPI_INT, WORLD);
  MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, NO_TYPE, in, pairs, offsets, MPI_INT, WORLD);
  MPI_Alltoallw(out, ones, offsets, by_rank, in, ones, offsets, mine, WORLD);
  MPI_Reduce_scatter(out, in, rising, MPI_INT, MPI_SUM, WORLD);
  MPI_Scan(out, in, 7, MPI_INT, MPI_SUM, WORLD);
  MPI_Ialltoallv(out, own, offsets, MPI_INT, in, rising, offsets, MPI_INT, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void neighbours(void) {
  MPI_Comm line, ring, star;
  int next = (rank + 1) % 3, previous = (rank + 2) % 3;
  MPI_Cart_create(WORLD, 1, (int[]){3}, (int[]){0}, 0, &line);
  MPI_Neighbor_allgather(out, 2, MPI_INT, in, 2, MPI_INT, line);
  MPI_Dist_graph_create_adjacent(WORLD, 1, &previous, rising, 1, &next, rising, MPI_INFO_NULL, 0, &ring);
  MPI_Neighbor_alltoallv(out, &rising[rank], offsets, MPI_INT, in, &rising[previous], offsets, MPI_INT, ring);
  MPI_Graph_create(WORLD, 3, (int[]){2, 3, 4}, (int[]){1, 2, 0, 0}, 0, &star);
  MPI_Neighbor_alltoall(out, 3, MPI_INT, in, 3, MPI_INT, star);
}

/* The communicator's first rank sends to its second. */
static void pass(MPI_Comm communicator, int bytes) {
  int own;
  MPI_Comm_rank(communicator, &own);
  if (own == 0) MPI_Send(out, bytes, MPI_CHAR, 1, 0, communicator);
  if (own == 1) MPI_Recv(in, bytes, MPI_CHAR, MPI_ANY_SOURCE, 0, communicator, MPI_STATUS_IGNORE);
}

static void communicators(void) {
  MPI_Comm made, copy, side, inter;
  MPI_Group world, pair;
  MPI_Request request;
  for (int round = 0; round < 3; round++) { /* The handle comes back, with other members. */
    MPI_Comm_split(WORLD, 0, (rank + 3 - round) % 3, &made);
    pass(made, 1 + round);
    MPI_Comm_free(&made);
  }
  MPI_Comm_split(WORLD, rank == 0 ? MPI_UNDEFINED : 0, -rank, &made);
  if (rank != 0) {
    MPI_Comm_idup(made, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Irecv(in, 10, MPI_CHAR, MPI_ANY_SOURCE, 0, copy, &request);
    if (rank == 2) MPI_Isend(out, 10, MPI_CHAR, 1, 0, copy, &request);
    MPI_Comm_free(&copy);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Comm_group(WORLD, &world);
  MPI_Group_incl(world, 2, (int[]){2, 0}, &pair);
  for (int round = 0; round < 2 && rank != 1; round++) {
    MPI_Comm_create_group(WORLD, pair, 0, &made);
    pass(made, 20 + round);
  }

  MPI_Comm_split(WORLD, rank == 2, 0, &side);
  MPI_Intercomm_create(side, 0, WORLD, rank == 2 ? 0 : 2, 9, &inter);
  if (rank == 1) MPI_Send(out, 100, MPI_CHAR, 0, 0, inter);
  if (rank == 2) MPI_Recv(in, 100, MPI_CHAR, MPI_ANY_SOURCE, 0, inter, MPI_STATUS_IGNORE);
  MPI_Bcast(in, 5, MPI_INT, (int[]){MPI_PROC_NULL, MPI_ROOT, 1}[rank], inter);
  MPI_Allreduce(out, in, 2, MPI_INT, MPI_SUM, inter);
  MPI_Intercomm_merge(inter, rank != 2, &made);
  pass(made, 200);
}

static void windows(void) {
  MPI_Win window;
  MPI_Comm reversed;
  int *memory;
  MPI_Comm_split(WORLD, 0, -rank, &reversed);
  MPI_Win_allocate(sizeof in, sizeof(int), MPI_INFO_NULL, reversed, &memory, &window);
  MPI_Win_fence(0, window);
  if (rank == 0) MPI_Put(out, 3, MPI_INT, 0, 0, 3, MPI_INT, window);
  if (rank == 0) MPI_Put(out, 3, MPI_INT, MPI_PROC_NULL, 0, 3, MPI_INT, window);
  if (rank == 0) MPI_Get(in, 4, MPI_INT, 1, 0, 4, MPI_INT, window);
  if (rank == 1) MPI_Accumulate(out, 5, MPI_INT, 2, 0, 5, MPI_INT, MPI_SUM, window);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  if (rank == 2) {
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
    MPI_Get_accumulate(NULL, 0, MPI_INT, in, 6, MPI_INT, 1, 0, 6, MPI_INT, MPI_NO_OP, window);
    MPI_Fetch_and_op(out, &in[9], MPI_INT, 1, 9, MPI_SUM, window);
    MPI_Win_unlock(1, window);
  }
  MPI_Win_free(&window);
}

static void files(void) {
  MPI_File file;
  MPI_Request request;
  MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  MPI_File_write_at_all(file, 40 * rank, out, 10, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_iwrite_at(file, 40 * rank, out, 2, MPI_INT, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_File_sync(file);
  MPI_Barrier(WORLD);
  MPI_File_read_at(file, 100, in, 50, MPI_INT, MPI_STATUS_IGNORE); /* past the end */
  MPI_File_close(&file);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  for (int i = 1; i < argc; i++) {
#define SCENARIO(name) if (!strcmp(argv[i], #name)) name();
    SCENARIO(collectives) SCENARIO(neighbours) SCENARIO(communicators) SCENARIO(windows) SCENARIO(files)
  }
  return MPI_Finalize();
}
