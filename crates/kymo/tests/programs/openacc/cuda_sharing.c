/* cuda_sharing [LIBRARY]: launches 100 kernels, then loads the library and has its `profile` function run one more.
 * Without a library, it prints the copies of CUPTI that are loaded. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "cuda_calls.h"

static void work(void) {
    launch("work");
    cuCtxSynchronize();
}

static int print_cupti(struct dl_phdr_info *library, size_t size, void *data) {
    if (strstr(library->dlpi_name, "libcupti")) printf("loaded %s\n", library->dlpi_name);
    return 0;
}

int main(int argc, char **argv) {
    cuInit(0);
    for (int turn = 0; turn < 100; turn++) work();
    if (argc == 1) return dl_iterate_phdr(print_cupti, NULL);
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
    void (*profile)(void (*)(void)) = dlsym(library, "profile");
    if (profile) profile(work);
}
