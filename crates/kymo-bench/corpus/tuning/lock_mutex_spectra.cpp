// Threads add absorption lines to a shared spectrum, and hold its mutex while they compute each line's shape. The fix
// holds it only for the addition.
//
// build: g++ -g -O3 -march=native -ffast-math -pthread
// kind: lock_contention
// function: Spectrum::add_line, line_shape
#include <array>
#include <cstdio>
#include <mutex>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

constexpr int BINS = 2048, LINES = 20000, COMPONENTS = 200, THREADS = 2;

using Bins = std::array<double, BINS>;

static void line_shape(int line, Bins &shape) {
  double *bins = shape.data();
  shape.fill(0);
  for (int component = 0; component < COMPONENTS; component++) {
    double centre = line % BINS + 0.01 * component;
    for (int bin = 0; bin < BINS; bin++) bins[bin] += 1 / (4 + (bin - centre) * (bin - centre));
  }
}

class Spectrum {
  std::mutex mutex;
  Bins bins{};

 public:
  void add_line(int line, bool locks_late) {
    Bins shape;
    std::unique_lock lock(mutex, std::defer_lock);
    if (!locks_late) lock.lock();
    line_shape(line, shape);
    if (locks_late) lock.lock();
    for (int bin = 0; bin < BINS; bin++) bins[bin] += shape[bin];
  }

  double total() const { return std::accumulate(bins.begin(), bins.end(), 0.0); }
};

int main(int argc, char **argv) {
  bool is_fixed = argc > 1 && std::string(argv[1]) == "fix";
  Spectrum spectrum;
  std::vector<std::thread> threads;
  for (int first = 0; first < THREADS; first++) {
    threads.emplace_back([&, first] {
      for (int line = first; line < LINES; line += THREADS) spectrum.add_line(line, is_fixed);
    });
  }
  for (std::thread &thread : threads) thread.join();
  std::printf("result %.9g\n", spectrum.total());
}
