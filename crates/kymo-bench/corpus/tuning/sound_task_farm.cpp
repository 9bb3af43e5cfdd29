// Edit distances between sequences of very different lengths, which threads take on as they become free.
//
// build: clang++ -g -O3 -march=native -fopenmp
// threads: 2
// kind: none
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <random>
#include <string>
#include <vector>

constexpr int PAIRS = 1450;

static std::string random_sequence(std::minstd_rand &random, int length) {
  std::string sequence(length, ' ');
  for (char &base : sequence) base = "ACGT"[random() % 4];
  return sequence;
}

static int edit_distance(const std::string &a, const std::string &b) {
  std::vector<int> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char base : a) {
    int diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); j++) {
      int substituted = diagonal + (base != b[j - 1]);
      diagonal = row[j];
      row[j] = std::min(substituted, std::min(row[j], row[j - 1]) + 1);
    }
  }
  return row.back();
}

int main() {
  long total = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : total)
  for (int pair = 0; pair < PAIRS; pair++) {
    std::minstd_rand random(pair + 1);
    int length = 100 + pair * 7919 % 1500;
    std::string a = random_sequence(random, length), b = random_sequence(random, length);
    total += edit_distance(a, b);
  }
  std::printf("result %ld\n", total);
}
