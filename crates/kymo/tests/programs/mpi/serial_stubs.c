/* A stand-in for MPI, as serial builds link: its own handles, and no profiling interface. */
int MPI_Init(int *argc, char ***argv) { return 0; }
int MPI_Finalize(void) { return 0; }

int MPI_Sendrecv(const int *out, int count, int type, int to, int tag, int *in, int room, int in_type, int from,
                 int in_tag, int communicator, void *status) {
  *in = *out + count + type + to + tag + room + in_type + from + in_tag + communicator + (status != 0);
  return 0;
}
