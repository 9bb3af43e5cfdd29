// One message between two ranks, and then the ending that the argument names.
#include <mpi.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <stdexcept>
#include <string>

namespace {
struct FinalizeAtExit {
  bool is_armed = false;
  ~FinalizeAtExit() {
    if (is_armed) MPI_Finalize();
  }
} finalizer;

void throw_error(MPI_Comm *, int *, ...) { throw std::runtime_error("MPI"); }

__attribute__((noinline)) void swap(int other) {
  char out = 0, in;
  MPI_Sendrecv(&out, 1, MPI_CHAR, other, 0, &in, 1, MPI_CHAR, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

void leave_a_call_by_exception() {
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(throw_error, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  try {
    MPI_Send(nullptr, 0, MPI_CHAR, 77, 0, MPI_COMM_WORLD);
  } catch (const std::runtime_error &) {
  }
}
}  // namespace

int main(int argc, char **argv) {
  const std::string ending = argv[1];
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (ending == "exception") leave_a_call_by_exception();
  if (ending == "fork") {
    if (fork() == 0) _exit(0);
    wait(nullptr);
  }
  swap(1 - rank);
  // Each rank says through a file that it has recorded its message.
  std::fclose(std::fopen(("swapped" + std::to_string(rank)).c_str(), "w"));
  while (access(("swapped" + std::to_string(1 - rank)).c_str(), F_OK) != 0) usleep(1000);

  if (ending == "abort" && rank == 0) {
    MPI_Abort(MPI_COMM_WORLD, 3);
    pause();  // MPICH 5 returns, and leaves it to its launcher to end the rank.
  }
  if (ending == "killed") alarm(1);
  if (ending == "abort" || ending == "killed") {
    MPI_Recv(&rank, 1, MPI_INT, 1 - rank, 42, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  finalizer.is_armed = ending == "destructor";
  return finalizer.is_armed || ending == "unfinalized" ? 0 : MPI_Finalize();
}
