// Finds the entry of a library that is nearest to each query. The whole search is in the critical section that guards
// the counts of hits. The fix searches outside it.
//
// build: clang -g -O3 -march=native -ffast-math -fopenmp -lm
// threads: 2
// kind: lock_contention
// function: classify, nearest_entry
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { ENTRIES = 4000, FEATURES = 256, QUERIES = 28000 };

static _Alignas(64) float library[ENTRIES][FEATURES];
static int hits[ENTRIES];

// Not inlined, so that the faulty and the fixed search are the same code.
__attribute__((noinline)) static int nearest_entry(const float *query) {
  int nearest = 0;
  float least = 1e30f;
  for (int entry = 0; entry < ENTRIES; entry++) {
    float distance = 0;
    for (int f = 0; f < FEATURES; f++) distance += (query[f] - library[entry][f]) * (query[f] - library[entry][f]);
    if (distance < least) least = distance, nearest = entry;
  }
  return nearest;
}

static void classify(int searches_unlocked) {
#pragma omp parallel for
  for (int number = 0; number < QUERIES; number++) {
    _Alignas(64) float query[FEATURES];
    for (int f = 0; f < FEATURES; f++) query[f] = library[number % ENTRIES][f] + 0.001f * ((number + f) % 64);
    if (searches_unlocked) {
      int nearest = nearest_entry(query);
#pragma omp critical
      hits[nearest]++;
    } else {
#pragma omp critical
      hits[nearest_entry(query)]++;
    }
  }
}

int main(int argc, char **argv) {
  for (int entry = 0; entry < ENTRIES; entry++)
    for (int f = 0; f < FEATURES; f++) library[entry][f] = sinf(0.37f * entry * (f + 1));
  classify(argc > 1 && strcmp(argv[1], "fix") == 0);
  double weighted = 0;
  for (int entry = 0; entry < ENTRIES; entry++) weighted += (double)entry * hits[entry];
  printf("result %.9g\n", weighted);
}
