// A seismic wave is recorded at many stations. Each sample opens its station's file, appends to it and closes it. The
// fix keeps the files open.
//
// build: gcc -g -O3 -march=native -ffast-math -lm
// kind: system_time
// function: record_stations, open_trace
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 400, COLUMNS = 512, STATIONS = 12, STEPS = 14000 };

static float fields[2][ROWS][COLUMNS], stiffness[ROWS];
static FILE *kept_open[STATIONS];

static void propagate(float (*restrict next)[COLUMNS], float (*restrict now)[COLUMNS]) {
  for (int j = 1; j < ROWS - 1; j++) {
    for (int i = 1; i < COLUMNS - 1; i++) {
      float curvature = now[j - 1][i] + now[j + 1][i] + now[j][i - 1] + now[j][i + 1] - 4 * now[j][i];
      next[j][i] = now[j][i] + 0.9999f * (now[j][i] - next[j][i]) + stiffness[j] * curvature;
    }
  }
}

static FILE *open_trace(int station, const char *mode) {
  char name[32];
  snprintf(name, sizeof name, "station_%02d.bin", station);
  FILE *file = fopen(name, mode);
  if (!file) {
    perror(name);
    exit(1);
  }
  return file;
}

static void record_stations(const float *surface) {
  for (int station = 0; station < STATIONS; station++) {
    FILE *file = kept_open[station] ? kept_open[station] : open_trace(station, "ab");
    fwrite(&surface[40 * (station + 1)], sizeof(float), 1, file);
    if (!kept_open[station]) fclose(file);
  }
}

static double trace_energy(int station) {
  FILE *file = open_trace(station, "rb");
  double energy = 0;
  for (float sample; fread(&sample, sizeof sample, 1, file) == 1;) energy += sample * sample;
  fclose(file);
  return energy;
}

int main(int argc, char **argv) {
  int is_fixed = argc > 1 && strcmp(argv[1], "fix") == 0;
  for (int j = 1; j < ROWS - 1; j++) {
    stiffness[j] = 0.1f + 0.3f * j / ROWS;
    for (int i = 1; i < COLUMNS - 1; i++)
      fields[0][j][i] = fields[1][j][i] = 1 / (1 + 0.02f * ((j - 90) * (j - 90) + (i - 200) * (i - 200)));
  }
  for (int station = 0; station < STATIONS; station++) {
    FILE *file = open_trace(station, "wb");
    if (is_fixed)
      kept_open[station] = file;
    else
      fclose(file);
  }
  for (int step = 0; step < STEPS; step++) {
    propagate(fields[step % 2], fields[1 - step % 2]);
    record_stations(fields[step % 2][2]);
  }
  double energy = 0;
  for (int station = 0; station < STATIONS; station++) {
    if (is_fixed) fclose(kept_open[station]);
    energy += trace_energy(station);
  }
  printf("result %.9g\n", energy);
}
