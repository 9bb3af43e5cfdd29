// busy_threads THREADS SECONDS: each thread computes for that long. Then all stay alive until the input ends.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static pthread_barrier_t all_worked;
static double seconds;

__attribute__((noipa)) static void step(void) {
  for (volatile int i = 0; i < 1000; i++) {}
}

static void work(void) {
  struct timespec used;
  do {
    for (int i = 0; i < 1000; i++) step();
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  } while (used.tv_sec + used.tv_nsec * 1e-9 < seconds);
  pthread_barrier_wait(&all_worked);
}

static void *work_and_stay(void *unused) {
  work();
  pause();
  return unused;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  int threads = atoi(argv[1]);
  seconds = atof(argv[2]);
  pthread_barrier_init(&all_worked, NULL, threads);
  for (int i = 1; i < threads; i++) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, work_and_stay, NULL) != 0) return 1;
  }
  work();
  printf("%d\n", getpid());
  fflush(stdout);
  getchar();
  return 0;
}
