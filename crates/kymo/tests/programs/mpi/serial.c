/* Uses MPI if it is there, as libraries with weak symbols do. Returns 0 if every argument arrived. */
#include <stdio.h>

__attribute__((weak)) int MPI_Init(int *, char ***), MPI_Finalize(void), MPI_Initialized(int *);
__attribute__((weak)) int MPI_Sendrecv(const int *, int, int, int, int, int *, int, int, int, int, int, void *);

int main(int argc, char **argv) {
  int out = 1, in = 0;
  printf("MPI_Initialized is %s\n", MPI_Initialized ? "there" : "absent");
  if (!MPI_Init || MPI_Init(&argc, &argv) != 0) return puts("no MPI") < 0;
  MPI_Sendrecv(&out, 2, 4, 8, 16, &in, 32, 64, 128, 256, 512, &in);
  return MPI_Finalize() || in != 1024;
}
