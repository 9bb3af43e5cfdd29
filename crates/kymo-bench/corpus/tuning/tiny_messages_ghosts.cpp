// Diffusion on a mesh whose ghost nodes are exchanged one a message. The fix packs them into one.
//
// build: mpicxx.openmpi -g -O3 -march=native
// mpi: openmpi
// ranks: 2
// kind: tiny_messages
// function: Mesh::update_ghosts
#include <mpi.h>

#include <cmath>
#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

constexpr int NODES = 40000, GHOSTS = 2000, STEPS = 1700, SMOOTHINGS = 60;

class Mesh {
  std::vector<double> values = std::vector<double>(NODES), next = values;
  std::vector<double> outgoing = std::vector<double>(GHOSTS), ghosts = outgoing;
  int neighbour;

 public:
  explicit Mesh(int rank) : neighbour(1 - rank) {
    for (int i = 0; i < NODES; i++) values[i] = next[i] = 2 + rank + std::sin(0.01 * i);
  }

  void update_ghosts(int nodes_a_message) {
    for (int g = 0; g < GHOSTS; g++) outgoing[g] = values[g * (NODES / GHOSTS)];
    for (int g = 0; g < GHOSTS; g += nodes_a_message) {
      MPI_Sendrecv(&outgoing[g], nodes_a_message, MPI_DOUBLE, neighbour, 0, &ghosts[g], nodes_a_message, MPI_DOUBLE,
                   neighbour, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    for (int g = 0; g < GHOSTS; g++) values[g * (NODES / GHOSTS)] = 0.5 * (outgoing[g] + ghosts[g]);
  }

  void smooth() {
    for (int i = 1; i < NODES - 1; i++) next[i] = 0.5 * values[i] + 0.25 * (values[i - 1] + values[i + 1]);
    values.swap(next);
  }

  double total() const { return std::accumulate(values.begin(), values.end(), 0.0); }
};

int main(int argc, char **argv) {
  bool is_fixed = argc > 1 && std::string(argv[1]) == "fix";
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  Mesh mesh(rank);
  for (int step = 0; step < STEPS; step++) {
    mesh.update_ghosts(is_fixed ? GHOSTS : 1);
    for (int smoothing = 0; smoothing < SMOOTHINGS; smoothing++) mesh.smooth();
  }
  if (rank == 0) std::printf("result %.9g\n", mesh.total());
  MPI_Finalize();
}
