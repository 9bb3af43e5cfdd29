// Comets are followed with a step that shrinks near the sun. The catalogue is sorted by distance, so a static schedule
// gives one thread all the costly ones. The fix is a dynamic schedule.
//
// build: clang++ -g -O3 -march=native -ffast-math -fopenmp
// threads: 2
// kind: thread_imbalance
// function: Comet::advance, advance_catalogue
#include <omp.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <string>
#include <vector>

constexpr int COMETS = 1200, EPOCHS = 60;

struct Comet {
  double x, y, vx, vy;

  void advance(double span) {
    double px = x, py = y, u = vx, v = vy;
    while (span > 0) {
      double r2 = px * px + py * py, dt = std::min(span, 2e-3 * r2);
      px += 0.5 * dt * u, py += 0.5 * dt * v;
      r2 = px * px + py * py;
      double kick = dt / (r2 * std::sqrt(r2));
      u -= kick * px, v -= kick * py;
      px += 0.5 * dt * u, py += 0.5 * dt * v;
      span -= dt;
    }
    *this = {px, py, u, v};
  }
};

static void advance_catalogue(std::vector<Comet> &comets, double span) {
#pragma omp parallel for schedule(runtime)
  for (size_t i = 0; i < comets.size(); i++) comets[i].advance(span);
}

int main(int argc, char **argv) {
  if (argc > 1 && std::string(argv[1]) == "fix")
    omp_set_schedule(omp_sched_dynamic, 8);
  else
    omp_set_schedule(omp_sched_static, 0);
  std::vector<Comet> comets;
  for (int i = 0; i < COMETS; i++) {
    double aphelion = 1 + 4.0 * i / COMETS, eccentricity = 0.4 + 0.3 * std::sin(i);
    comets.push_back({aphelion, 0, 0, std::sqrt((1 - eccentricity) / aphelion)});
  }
  double distance = 0;
  for (int epoch = 0; epoch < EPOCHS; epoch++) {
    advance_catalogue(comets, 4);
    for (const Comet &comet : comets) distance += std::hypot(comet.x, comet.y);
  }
  std::printf("result %.9g\n", distance / (COMETS * EPOCHS));
}
