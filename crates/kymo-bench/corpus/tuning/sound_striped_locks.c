// Threads hash documents into a shared table. Each bucket has a mutex, which two threads almost never want at once.
//
// build: gcc -g -O3 -march=native -pthread
// kind: none
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

enum { THREADS = 2, DOCUMENTS = 240000, WORDS = 6000, BUCKETS = 4096 };

static struct {
  _Alignas(64) pthread_mutex_t mutex;
  long documents;
} buckets[BUCKETS];

static uint64_t fingerprint(uint64_t document) {
  uint64_t hash = document;
  for (uint64_t word = 0; word < WORDS; word++) {
    hash = (hash ^ (document + word)) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 29;
  }
  return hash;
}

static void *index_documents(void *first) {
  for (intptr_t document = (intptr_t)first; document < DOCUMENTS; document += THREADS) {
    int bucket = fingerprint(document) % BUCKETS;
    pthread_mutex_lock(&buckets[bucket].mutex);
    buckets[bucket].documents++;
    pthread_mutex_unlock(&buckets[bucket].mutex);
  }
  return NULL;
}

int main(void) {
  pthread_t threads[THREADS];
  for (int bucket = 0; bucket < BUCKETS; bucket++) pthread_mutex_init(&buckets[bucket].mutex, NULL);
  for (intptr_t first = 0; first < THREADS; first++)
    pthread_create(&threads[first], NULL, index_documents, (void *)first);
  for (int thread = 0; thread < THREADS; thread++) pthread_join(threads[thread], NULL);
  printf("result %ld\n", buckets[0].documents);
}
