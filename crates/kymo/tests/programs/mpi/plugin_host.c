/* Runs the `main` of each library before `--`, opened with RTLD_LOCAL, on the arguments after it. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
  int end = 1;
  while (strcmp(argv[end], "--")) end++;
  for (int i = 1; i < end; i++) {
    void *library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
    if (!library) return puts(dlerror()), 1;
    int (*run)(int, char **) = (int (*)(int, char **))dlsym(library, "main");
    if (run(argc - end, argv + end)) return 1;
  }
  return 0;
}
