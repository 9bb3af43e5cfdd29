// A ring of neurons, each coupled to many neighbours. The ranks hold equal arcs, and swap their ends while they compute
// the middle.
//
// build: mpicxx.mpich -g -O3 -march=native -ffast-math
// mpi: mpich
// ranks: 2
// kind: none
#include <mpi.h>

#include <cmath>
#include <cstdio>
#include <vector>

constexpr int NEURONS = 40000, REACH = 256, STEPS = 840;

class Arc {
 public:
  Arc(int rank, int ranks) : left((rank + ranks - 1) % ranks), right((rank + 1) % ranks) {
    for (int k = 0; k < 2 * REACH; k++) {
      double d = 4.0 * (k + 0.5 - REACH) / REACH;
      coupling[k] = 0.03 * (1 - d * d) * std::exp(-d * d / 2);
    }
    for (int i = 0; i < NEURONS; i++) potential[i] = std::sin(0.02 * (rank * NEURONS + i));
  }

  void step() {
    double *own = &rate[REACH];
    for (int i = 0; i < NEURONS; i++) own[i] = potential[i] / std::sqrt(1 + potential[i] * potential[i]);
    MPI_Request requests[4];
    MPI_Irecv(own - REACH, REACH, MPI_DOUBLE, left, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(own + NEURONS, REACH, MPI_DOUBLE, right, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(own + NEURONS - REACH, REACH, MPI_DOUBLE, right, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(own, REACH, MPI_DOUBLE, left, 1, MPI_COMM_WORLD, &requests[3]);
    relax(REACH, NEURONS - REACH);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    relax(0, REACH);
    relax(NEURONS - REACH, NEURONS);
  }

  double activity() const {
    double sum = 0;
    for (double p : potential) sum += p * p;
    return sum / NEURONS;
  }

 private:
  void relax(int first, int last) {
    for (int i = first; i < last; i++) {
      double input = 0;
      for (int k = 0; k < 2 * REACH; k++) input += coupling[k] * rate[i + k];
      potential[i] += 0.02 * (input - potential[i]);
    }
  }

  int left, right;
  std::vector<double> potential = std::vector<double>(NEURONS), rate = std::vector<double>(NEURONS + 2 * REACH),
                      coupling = std::vector<double>(2 * REACH);
};

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  Arc arc(rank, ranks);
  for (int step = 0; step < STEPS; step++) arc.step();
  double own = arc.activity(), total = 0;
  MPI_Reduce(&own, &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) std::printf("result %.9g\n", total / ranks);
  MPI_Finalize();
}
