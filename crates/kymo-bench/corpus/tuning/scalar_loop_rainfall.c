// Interpolates between weather stations by inverse distance. Strict rules of floating point keep the sums in order, and so
// scalar. The fix lets the compiler reorder them.
//
// build: gcc -g -O2
// fixed_build: gcc -g -O3 -march=native -ffast-math
// kind: scalar_loop
// function: interpolate
#include <stdio.h>

enum { STATIONS = 4000, GRID = 640 };

static double east[STATIONS], north[STATIONS], rainfall[STATIONS];

static double interpolate(double x, double y) {
  double weights = 0, weighted = 0;
  for (int s = 0; s < STATIONS; s++) {
    double dx = x - east[s], dy = y - north[s];
    double weight = 1 / (1e-3 + dx * dx + dy * dy);
    weights += weight;
    weighted += weight * rainfall[s];
  }
  return weighted / weights;
}

int main(void) {
  for (int s = 0; s < STATIONS; s++) {
    east[s] = s * 37 % GRID;
    north[s] = s * 91 % (GRID - 1);
    rainfall[s] = s % 40;
  }
  double total = 0;
  for (int y = 0; y < GRID; y++)
    for (int x = 0; x < GRID; x++) total += interpolate(x, y);
  printf("result %.9g\n", total);
}
