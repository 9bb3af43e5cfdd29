// counter_updates UPDATES THREADS: one or two threads add to a counter that many times, and then one sets another.
// Prints the first thread's CPU nanoseconds for an update of each kind.
#include <kymo.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long updates;

static double thread_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

static void *add(void *unused) {
  kymo_counter *steps = kymo_counter_new("steps", "");
  for (long i = 0; i < updates; i++) kymo_counter_add(steps, 1);
  return unused;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  updates = atol(argv[1]);
  int has_rival = atoi(argv[2]) > 1;

  pthread_t rival;
  if (has_rival && pthread_create(&rival, NULL, add, NULL) != 0) return 1;
  double start = thread_ns();
  add(NULL);
  printf("add %f\n", (thread_ns() - start) / updates);
  if (has_rival) pthread_join(rival, NULL);

  kymo_counter *level = kymo_counter_new("level", "");
  start = thread_ns();
  for (long i = 0; i < updates; i++) kymo_counter_set(level, i);
  printf("set %f\n", (thread_ns() - start) / updates);
  return 0;
}
