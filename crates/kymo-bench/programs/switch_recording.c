// Preloaded into an MPI program, this switches kymo's recording on and off, and prints how long each turn took.
//
// A turn is SWITCH_CALLS waits and reductions, so that every rank switches at the same step. Turns come in pairs of one on
// and one off, in a random order that SWITCH_MIRRORED=1 reverses. Without SWITCH_CALLS it only counts the calls.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

enum { MOST_PAIRS = 1 << 16 };

static long calls, turn_calls;
static int is_mirrored, is_on = 1, pairs;
static unsigned seed = 1;
static double first_call_s, timed_since_s, seconds[MOST_PAIRS][2];

static long setting(const char *name) { return getenv(name) ? atol(getenv(name)) : 0; }

static void count_call(void) {
  long call = calls++;
  if (call == 0) {
    turn_calls = setting("SWITCH_CALLS");
    is_mirrored = setting("SWITCH_MIRRORED");
    first_call_s = MPI_Wtime();
  }
  if (turn_calls == 0 || pairs == MOST_PAIRS) return;
  // The first half of a turn is not timed, so that the sampler has followed the switch.
  if (call % turn_calls == turn_calls / 2) timed_since_s = MPI_Wtime();
  if (call % turn_calls != 0) return;
  int starts_pair = call / turn_calls % 2 == 0;
  if (call > 0) {
    seconds[pairs][is_on] = MPI_Wtime() - timed_since_s;
    pairs += starts_pair;
  }
  is_on = starts_pair ? (rand_r(&seed) >> 8 & 1) ^ is_mirrored : !is_on;
  ((void (*)(void))dlsym(RTLD_DEFAULT, is_on ? "collector_resume" : "collector_pause"))();
}

static void print_turns(void) {
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank != 0) return;
  printf("\ncalls %ld\ncalling_s %f\n", calls, MPI_Wtime() - first_call_s);
  for (int pair = 0; pair < pairs; pair++) printf("off_and_on_s %f %f\n", seconds[pair][0], seconds[pair][1]);
  fflush(stdout);
}

// C programs call the first of each two, and Fortran's bindings the second.
#define WRAP(name, parameters, arguments, first)       \
  int MPI_##name parameters { return PMPI_##name arguments; } \
  int PMPI_##name parameters {                         \
    static __typeof__(PMPI_##name) *next;              \
    if (!next) next = NEXT(PMPI_##name);               \
    first;                                             \
    return next arguments;                             \
  }

WRAP(Wait, (MPI_Request * request, MPI_Status *status), (request, status), count_call())
WRAP(Allreduce, (const void *from, void *to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm communicator),
     (from, to, count, type, op, communicator), count_call())
WRAP(Finalize, (void), (), print_turns())
