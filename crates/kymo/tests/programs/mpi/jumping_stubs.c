/* Serial stubs whose MPI_Sendrecv leaves no frame: it jumps to a body of another name, as Intel MPI's MPI_Recv does. */
#include "../burn.h"

int MPI_Init(int *argc, char ***argv) { return 0; }
int MPI_Finalize(void) { return 0; }

FRAME static int body(int *in) {
  burn(0.2);
  *in = 1024;
  return 0;
}

int MPI_Sendrecv(const int *out, int count, int type, int to, int tag, int *in) { return body(in); }
