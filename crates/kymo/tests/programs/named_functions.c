/* Never run: it lends names and lines to made-up samples. The tests know these line numbers. */

void kernel(void) {}
void kernel_edge(void) {}
void solve(void) {}
void exchange(void) {}

/* These stand for an MPI library's, when the file is built as one. */
void mpi_send_(void) {}
void PMPI_Send(void) {}
void progress(void) {}

int main(void) { return 0; }
