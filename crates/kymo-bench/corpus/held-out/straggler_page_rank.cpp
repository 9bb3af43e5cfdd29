// PageRank of a citation graph. Each rank takes as many papers as the other, but old papers are cited far more often.
// The fix splits the papers by their number of citations.
//
// build: mpicxx.mpich -g -O3 -march=native -ffast-math
// mpi: mpich
// ranks: 2
// kind: straggler
// function: CitationBlock::propagate
#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

constexpr int PAPERS = 6000, ITERATIONS = 570;
constexpr double DAMPING = 0.85;

static int citations_of(int paper) { return 20 + int(2400 * std::exp(-5.0 * paper / PAPERS)); }

class CitationBlock {
 public:
  CitationBlock(int first, int last) : row_start{0}, weight(PAPERS) {
    for (int paper = first; paper < last; paper++) {
      uint64_t state = paper + 1;
      for (int n = citations_of(paper); n > 0; n--) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        citing.push_back((state >> 33) % PAPERS);
        weight[citing.back()]++;
      }
      row_start.push_back(citing.size());
    }
    MPI_Allreduce(MPI_IN_PLACE, weight.data(), PAPERS, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (double &w : weight) w = 1 / std::max(w, 1.0);
  }

  void propagate(const std::vector<double> &score, std::vector<double> &own) const {
    for (size_t row = 0; row < own.size(); row++) {
      double inflow = 0;
      for (int k = row_start[row]; k < row_start[row + 1]; k++) inflow += score[citing[k]] * weight[citing[k]];
      own[row] = (1 - DAMPING) / PAPERS + DAMPING * inflow;
    }
  }

 private:
  std::vector<int> row_start, citing;
  std::vector<double> weight;
};

static std::vector<int> split_papers(int parts, bool by_citations) {
  std::vector<long> load(PAPERS + 1);
  for (int paper = 0; paper < PAPERS; paper++) load[paper + 1] = load[paper] + (by_citations ? citations_of(paper) : 1);
  std::vector<int> first(parts + 1);
  for (int part = 0; part <= parts; part++)
    first[part] = std::lower_bound(load.begin(), load.end(), load.back() * part / parts) - load.begin();
  return first;
}

int main(int argc, char **argv) {
  bool is_fixed = argc > 1 && std::string(argv[1]) == "fix";
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  std::vector<int> first = split_papers(ranks, is_fixed), count(ranks);
  for (int r = 0; r < ranks; r++) count[r] = first[r + 1] - first[r];
  CitationBlock block(first[rank], first[rank + 1]);
  std::vector<double> score(PAPERS, 1.0 / PAPERS), own(count[rank]);
  for (int iteration = 0; iteration < ITERATIONS; iteration++) {
    block.propagate(score, own);
    MPI_Allgatherv(own.data(), count[rank], MPI_DOUBLE, score.data(), count.data(), first.data(), MPI_DOUBLE, MPI_COMM_WORLD);
  }
  if (rank == 0) std::printf("result %.9g\n", std::accumulate(score.begin(), score.begin() + 100, 0.0));
  MPI_Finalize();
}
