// Keeps one core busy for some seconds, beside threads that sleep. It prints what was taken from it in brief
// interruptions, and the CPU time of kymo's helper, each as a share of that time.
//
// Arguments: the seconds, the number of sleepers, and the microseconds after which each wakes, or 0 for never.
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// A turn of the loop takes less than the first. Over the second, another thread or guest had the core.
static const double LEAST_GAP_S = 0.5e-6, LONGEST_GAP_S = 100e-6;

static double now_s(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

static void *sleeper(void *microseconds) {
  for (;;) microseconds ? usleep((long)microseconds) : pause();
  return NULL;
}

static void read_line(const char *task, const char *name, char line[static 64]) {
  char path[256];
  snprintf(path, sizeof path, "%s/%s", task, name);
  FILE *file = fopen(path, "r");
  if (!file || !fgets(line, 64, file)) exit(1);
  fclose(file);
}

static double helper_s(void) {
  glob_t tasks;
  char line[64];
  glob("/proc/self/task/*", 0, NULL, &tasks);
  for (size_t task = 0; task < tasks.gl_pathc; task++) {
    read_line(tasks.gl_pathv[task], "comm", line);
    if (strcmp(line, "kymo-helper\n") != 0) continue;
    read_line(tasks.gl_pathv[task], "schedstat", line);
    return atof(line) * 1e-9;
  }
  exit(1);
}

int main(int argc, char **argv) {
  if (argc != 4) return 1;
  pthread_t thread;
  for (int made = 0; made < atoi(argv[2]); made++) pthread_create(&thread, NULL, sleeper, (void *)atol(argv[3]));
  double seconds = atof(argv[1]), last_s = now_s(), end_s = last_s + seconds, gaps_s = 0;
  while (last_s < end_s) {
    double gap_s = now_s() - last_s;
    if (gap_s > LEAST_GAP_S && gap_s < LONGEST_GAP_S) gaps_s += gap_s;
    last_s += gap_s;
  }
  printf("interrupted %f\nhelper %f\n", gaps_s / seconds, helper_s() / seconds);
}
