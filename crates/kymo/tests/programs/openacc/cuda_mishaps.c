/* Ways in which a CUDA program keeps CUPTI's records from kymo. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int cuInit(unsigned), cuCtxSynchronize(void);
int cuLaunchKernel(const char *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, size_t, void *,
                   void *);

static int was_served;

static void launch(void) { cuLaunchKernel("work", 1, 1, 1, 32, 1, 1, 0, 0, NULL, NULL); }

static void give(void **buffer, size_t *bytes, size_t *most_records) { *buffer = malloc(*bytes = 1 << 20); }

static void take(void *context, unsigned stream, void *buffer, size_t bytes, size_t used_bytes) {
    free(buffer);
    was_served = 1;
}

/* As a profiler does that is switched on in mid-run. */
static void start_own_tool(void) {
    void *cupti = dlopen("./libcupti.so", RTLD_NOW);
    ((int (*)(void *, void *))dlsym(cupti, "cuptiActivityRegisterCallbacks"))(give, take);
    ((int (*)(int))dlsym(cupti, "cuptiActivityEnable"))(10);
    launch();
    cuCtxSynchronize();
    ((int (*)(int))dlsym(cupti, "cuptiActivityFlushAll"))(1);
    printf("served %d\n", was_served);
}

int main(int argc, char **argv) {
    cuInit(0);
    for (int turn = 0; turn < 100; turn++) launch();
    if (strcmp(argv[1], "own_tool") == 0) start_own_tool();
    if (strcmp(argv[1], "killed") == 0) raise(SIGKILL);
}
