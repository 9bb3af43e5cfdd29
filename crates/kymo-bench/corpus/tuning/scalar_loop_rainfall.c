// Maps rainfall from weather stations by inverse distance, and smooths the map. `sqrt` may set `errno`, which keeps the
// first loop scalar. The fix tells the compiler that nobody reads it.
//
// build: gcc -g -O3 -march=native -lm
// fixed_build: gcc -g -O3 -march=native -fno-math-errno -lm
// kind: scalar_loop
// function: add_station
#include <math.h>
#include <stdio.h>

enum { SIDE = 160, STATIONS = 100, DAYS = 120, SMOOTHINGS = 300 };

static double weights[SIDE][SIDE], map[SIDE][SIDE], spare[SIDE][SIDE];

static void add_station(double east, double north, double rainfall) {
  for (int y = 0; y < SIDE; y++) {
    for (int x = 0; x < SIDE; x++) {
      double weight = 1 / sqrt(0.1 + (x - east) * (x - east) + (y - north) * (y - north));
      weights[y][x] += weight;
      map[y][x] += weight * rainfall;
    }
  }
}

static void smooth(double to[restrict][SIDE], double from[restrict][SIDE]) {
  for (int y = 1; y < SIDE - 1; y++)
    for (int x = 1; x < SIDE - 1; x++)
      to[y][x] = 0.25 * (from[y - 1][x] + from[y + 1][x] + from[y][x - 1] + from[y][x + 1]);
}

int main(void) {
  double total = 0;
  for (int day = 0; day < DAYS; day++) {
    for (int y = 0; y < SIDE; y++)
      for (int x = 0; x < SIDE; x++) map[y][x] = weights[y][x] = 0;
    for (int s = 0; s < STATIONS; s++) add_station(s * 37 % SIDE, s * 91 % SIDE, (s + day) % 40);
    for (int y = 0; y < SIDE; y++)
      for (int x = 0; x < SIDE; x++) spare[y][x] = map[y][x] /= weights[y][x];
    for (int smoothing = 0; smoothing < SMOOTHINGS; smoothing++) {
      smooth(spare, map);
      smooth(map, spare);
    }
    total += map[SIDE / 2][SIDE / 2];
  }
  printf("result %.9g\n", total);
}
