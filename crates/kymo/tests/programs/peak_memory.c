// peak_memory COMMAND...: runs the command, and writes its peak of resident kilobytes to the file peak.RANK.
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
  pid_t child = argc > 1 ? fork() : -1;
  if (child == 0) {
    execvp(argv[1], argv + 1);
    return 127;
  }
  int status;
  struct rusage usage;
  if (child < 0 || wait4(child, &status, 0, &usage) != child) {
    return 1;
  }
  const char *rank = getenv("OMPI_COMM_WORLD_RANK");
  char name[64];
  snprintf(name, sizeof name, "peak.%s", rank ? rank : "0");
  FILE *file = fopen(name, "w");
  return !file || fprintf(file, "%ld", usage.ru_maxrss) < 0 || fclose(file) != 0 || status != 0;
}
