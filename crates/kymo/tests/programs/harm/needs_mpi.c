/* A plugin that loads only beside an MPI library. */
int MPI_Finalize(void);

int finalize(void) { return MPI_Finalize(); }
