// Monte Carlo photons deposit a dose in a block of tissue. The ranks sum the whole grid after every batch, though only
// the last sum is used. The fix sums it once.
//
// build: mpicxx.openmpi -g -O3 -march=native -ffast-math
// mpi: openmpi
// ranks: 2
// kind: transfer
// function: DoseGrid::combine
#include <mpi.h>

#include <cmath>
#include <cstdio>
#include <random>
#include <string>
#include <vector>

constexpr int SIDE = 96, PHOTONS = 3000, BATCHES = 400;

class DoseGrid {
 public:
  bool deposit(double x, double y, double z, double energy) {
    if (x < 0 || y < 0 || z < 0 || x >= SIDE || y >= SIDE || z >= SIDE) return false;
    own[(int(z) * SIDE + int(y)) * SIDE + int(x)] += energy;
    return true;
  }

  void combine() { MPI_Allreduce(own.data(), total.data(), own.size(), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); }

  double mean_depth() const {
    double moment = 0, dose = 0;
    for (size_t voxel = 0; voxel < total.size(); voxel++) {
      moment += total[voxel] * (voxel / (SIDE * SIDE));
      dose += total[voxel];
    }
    return moment / dose;
  }

 private:
  std::vector<double> own = std::vector<double>(SIDE * SIDE * SIDE), total = own;
};

static void follow_photon(DoseGrid &grid, std::mt19937 &random) {
  auto uniform = [&] { return (random() + 0.5) / 4294967296.0; };
  double x = SIDE * (0.4 + 0.2 * uniform()), y = SIDE * (0.4 + 0.2 * uniform()), z = 0, u = 0, v = 0, w = 1;
  for (double energy = 1; energy > 0.05; energy *= 0.7) {
    double flight = -3 * std::log(uniform());
    x += flight * u, y += flight * v, z += flight * w;
    if (!grid.deposit(x, y, z, 0.3 * energy)) return;
    u += uniform() - 0.5, v += uniform() - 0.5, w += uniform() - 0.5;
    double scale = 1 / std::sqrt(u * u + v * v + w * w);
    u *= scale, v *= scale, w *= scale;
  }
}

int main(int argc, char **argv) {
  bool is_fixed = argc > 1 && std::string(argv[1]) == "fix";
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  DoseGrid grid;
  std::mt19937 random(17 + rank);
  for (int batch = 1; batch <= BATCHES; batch++) {
    for (int photon = 0; photon < PHOTONS; photon++) follow_photon(grid, random);
    if (!is_fixed || batch == BATCHES) grid.combine();
  }
  if (rank == 0) std::printf("result %.9g\n", grid.mean_depth());
  MPI_Finalize();
}
