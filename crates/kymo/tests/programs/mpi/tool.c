/* Another PMPI tool, which prints how many sends it saw. */
#include <mpi.h>
#include <stdio.h>

static int sends;

int MPI_Send(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm communicator) {
  sends++;
  return PMPI_Send(data, count, type, to, tag, communicator);
}

int MPI_Finalize(void) {
  if (sends) printf("the tool saw %d sends\n", sends);
  return PMPI_Finalize();
}
