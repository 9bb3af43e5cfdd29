// Preloaded into LAMMPS or Quantum ESPRESSO under Open MPI, this delays a function that each calls between its MPI
// calls.
//
// One call in DELAY_EVERY is delayed, on DELAY_RANK or else on every rank. The delay computes, or sleeps if
// DELAY_SLEEPS=1. Without DELAY_EVERY there is none. Each rank adds a line to the file `spans`: its start, its end and
// its calls.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// Either takes about 2 ms.
enum { DELAY_TURNS = 1200000, DELAY_NS = 2000000 };

static long calls, calls_a_delay;
static int sleeps;
static double start_s;

static long setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }

static double now_s(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

__attribute__((constructor)) static void start(void) {
  long rank = setting("OMPI_COMM_WORLD_RANK", 0);
  if (setting("DELAY_RANK", rank) == rank) calls_a_delay = setting("DELAY_EVERY", 0);
  sleeps = setting("DELAY_SLEEPS", 0);
  start_s = now_s();
}

__attribute__((destructor)) static void write_span(void) {
  // The processes that start a rank have this library too.
  if (calls == 0) return;
  FILE *spans = fopen("spans", "a");
  if (!spans) return;
  fprintf(spans, "%f %f %ld\n", start_s, now_s(), calls);
  fclose(spans);
}

__attribute__((noipa)) static void planted_delay(void) {
  if (sleeps) {
    struct timespec left = {0, DELAY_NS};
    while (nanosleep(&left, &left) != 0) continue;
    return;
  }
  double sum = 0;
  for (long turn = 0; turn < DELAY_TURNS; turn++) sum = sum * 0.5 + 1;
  volatile double kept = sum;
  (void)kept;
}

static void count_call(void) {
  calls++;
  if (calls_a_delay > 0 && calls % calls_a_delay == 0) planted_delay();
}

#define FORWARD(function, symbol, ...)        \
  static __typeof__(function) *next;          \
  if (!next) next = dlsym(RTLD_NEXT, symbol); \
  count_call();                               \
  return next(__VA_ARGS__)

// LAMMPS_NS::Neighbor::decide(), which LAMMPS calls once a step.
#define NEIGHBOR_DECIDE "_ZN9LAMMPS_NS8Neighbor6decideEv"
int neighbor_decide(void *neighbor) __asm__(NEIGHBOR_DECIDE);
int neighbor_decide(void *neighbor) { FORWARD(neighbor_decide, NEIGHBOR_DECIDE, neighbor); }

// Quantum ESPRESSO's Fourier transforms.
void dfftw_execute_dft_(void *plan, void *in, void *out) {
  FORWARD(dfftw_execute_dft_, "dfftw_execute_dft_", plan, in, out);
}
