// Filters frames of a detector, and sleeps after it publishes each one, to let a reader catch up. The fix does not
// sleep.
//
// build: gcc -g -O3 -march=native -ffast-math -lm
// kind: blocked
// function: publish_peak
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { CHANNELS = 16384, TAPS = 2048, FRAMES = 500 };

static float frame[CHANNELS + TAPS], taps[TAPS], filtered[CHANNELS];

static void read_frame(int number) {
  for (int c = 0; c < CHANNELS + TAPS; c++) frame[c] = (c * 7 + number * 13) % 101;
}

static float filter_frame(void) {
  memset(filtered, 0, sizeof filtered);
  for (int tap = 0; tap < TAPS; tap++)
    for (int c = 0; c < CHANNELS; c++) filtered[c] += taps[tap] * frame[c + tap];
  float peak = 0;
  for (int c = 0; c < CHANNELS; c++) peak = fmaxf(peak, filtered[c]);
  return peak;
}

static void publish_peak(FILE *log, float peak, int waits_for_reader) {
  fprintf(log, "%g\n", peak);
  fflush(log);
  if (waits_for_reader) usleep(1200);
}

int main(int argc, char **argv) {
  int is_fixed = argc > 1 && strcmp(argv[1], "fix") == 0;
  FILE *log = fopen("peaks.log", "w");
  if (!log) return 1;
  for (int tap = 0; tap < TAPS; tap++) taps[tap] = expf(-0.002f * tap) / TAPS;
  double total = 0;
  for (int number = 0; number < FRAMES; number++) {
    read_frame(number);
    float peak = filter_frame();
    publish_peak(log, peak, !is_fixed);
    total += peak;
  }
  printf("result %.9g\n", total);
  return fclose(log);
}
