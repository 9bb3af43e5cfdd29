/* Prints an MPI library's constants, and the words of a status that the library has filled in. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define SHOW(expression) printf("%s %ld\n", #expression, (long)(expression));

int main(int argc, char **argv) {
  MPI_Status status = {.MPI_SOURCE = 3, .MPI_TAG = 4, .MPI_ERROR = 5};
  long words[4] = {0};
  MPI_Init(&argc, &argv);
  MPI_Status_set_elements_x(&status, MPI_BYTE, 5000000001);
  MPI_Status_set_cancelled(&status, 1);
  memcpy(words, &status, sizeof status < sizeof words ? sizeof status : sizeof words);
  SHOW(words[0]) SHOW(words[1]) SHOW(words[2]) SHOW(words[3])
  SHOW(sizeof(MPI_Comm)) SHOW(sizeof(MPI_Request)) SHOW(sizeof(MPI_Datatype)) SHOW(sizeof(MPI_Message))
  SHOW(sizeof(MPI_Win)) SHOW(sizeof(MPI_File)) SHOW(sizeof(MPI_Count)) SHOW(sizeof(MPI_Status))
  SHOW(MPI_ANY_SOURCE) SHOW(MPI_ANY_TAG) SHOW(MPI_UNDEFINED) SHOW(MPI_PROC_NULL) SHOW(MPI_ROOT)
  SHOW(MPI_IN_PLACE) SHOW(MPI_STATUS_IGNORE) SHOW(MPI_STATUSES_IGNORE) SHOW(MPI_CART) SHOW(MPI_GRAPH)
  SHOW(MPI_ERR_TRUNCATE) SHOW(MPI_ERR_IN_STATUS) SHOW(MPI_ERR_PENDING) SHOW(MPI_THREAD_FUNNELED)
  SHOW(MPI_COMM_WORLD) SHOW(MPI_COMM_SELF) SHOW(MPI_COMM_NULL) SHOW(MPI_NO_OP) SHOW(MPI_INFO_NULL) SHOW(MPI_BYTE)
  return MPI_Finalize();
}
