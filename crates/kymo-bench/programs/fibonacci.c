// fibonacci N THREADS: each thread computes the Nth number by recursion. Prints how many calls that took in all.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_THREADS = 64 };
static int n;

__attribute__((noipa)) static long fibonacci(int i) { return i < 2 ? 1 : fibonacci(i - 1) + fibonacci(i - 2); }

// The result is the number of leaves, and a full binary tree has one inner node fewer.
static void *count_calls(void *calls) {
  *(long *)calls = 2 * fibonacci(n) - 1;
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  n = atoi(argv[1]);
  int count = atoi(argv[2]);
  if (count > MOST_THREADS) return 2;

  pthread_t threads[MOST_THREADS];
  long calls[MOST_THREADS];
  for (int i = 1; i < count; i++)
    if (pthread_create(&threads[i], NULL, count_calls, &calls[i]) != 0) return 1;
  count_calls(&calls[0]);
  for (int i = 1; i < count; i++) {
    pthread_join(threads[i], NULL);
    calls[0] += calls[i];
  }
  printf("calls %ld\n", calls[0]);
  return 0;
}
