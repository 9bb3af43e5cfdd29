// openmp_loops LOOP TURNS: two threads do nothing but call the OpenMP runtime. Prints the time that the loop took.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile long counter;
// No instruction adds to this atomically, so the runtime takes a lock.
static long double wide_counter;

static void atomic(long turns) {
#pragma omp parallel for
  for (long turn = 0; turn < turns; turn++) {
#pragma omp atomic
    wide_counter += 1;
  }
}

static void critical(long turns) {
#pragma omp parallel for
  for (long turn = 0; turn < turns; turn++) {
#pragma omp critical
    counter++;
  }
}

static void barrier(long turns) {
#pragma omp parallel
  for (long turn = 0; turn < turns; turn++) {
#pragma omp barrier
  }
}

static void region(long turns) {
  while (turns--) {
#pragma omp parallel
    __asm__ volatile("");
  }
}

static void split(long leaves) {
  if (leaves < 2) return;
#pragma omp task
  split(leaves / 2);
#pragma omp task
  split(leaves - leaves / 2);
#pragma omp taskwait
}

static void task(long turns) {
#pragma omp parallel
#pragma omp single
  split(turns);
}

static void dynamic(long turns) {
#pragma omp parallel for schedule(dynamic)
  for (long turn = 0; turn < turns; turn++) __asm__ volatile("");
}

static void lock(long turns) {
#pragma omp parallel
  {
    omp_lock_t own;
    omp_init_lock(&own);
    for (long turn = 0; turn < turns; turn++) {
      omp_set_lock(&own);
      omp_unset_lock(&own);
    }
    omp_destroy_lock(&own);
  }
}

static void reduction(long turns) {
  double sum = 0;
#pragma omp parallel
  for (long turn = 0; turn < turns; turn++) {
#pragma omp for reduction(+ : sum)
    for (int term = 0; term < 64; term++) sum += term;
  }
  counter = sum;
}

#define LOOP(name) {#name, name}
static const struct {
  const char *name;
  void (*run)(long);
} LOOPS[] = {LOOP(atomic), LOOP(critical), LOOP(barrier), LOOP(region),
             LOOP(task),   LOOP(dynamic),  LOOP(lock),    LOOP(reduction)};

int main(int argc, char **argv) {
  for (size_t at = 0; argc == 3 && at < sizeof LOOPS / sizeof *LOOPS; at++) {
    if (strcmp(argv[1], LOOPS[at].name) != 0) continue;
    omp_set_num_threads(2);
    double start = omp_get_wtime();
    LOOPS[at].run(atol(argv[2]));
    printf("loop_s %f\n", omp_get_wtime() - start);
    return 0;
  }
  return 2;
}
