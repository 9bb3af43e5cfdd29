/* Acts out the CUDA scenario that its argument names. A comment in capitals marks a line that the tests look for. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "../scenario.h"
#include "cuda_calls.h"

enum { MEGABYTE = 1000000, ON_DEVICE = 1, ON_HOST = 3 };

static char array[4096];
static int was_served;

static void launch_many(int count) {
    for (int turn = 0; turn < count; turn++) launch("work");
}

static void killed(void) {
    cuInit(0);
    launch_many(100);
    raise(SIGKILL);
}

static void killed_in_driver(void) {
    cuInit(0);
    while (clock() < CLOCKS_PER_SEC / 5)
        for (int turn = 0; turn < 1000; turn++) cuMemcpyHtoD_v2(array, array + 2048, 1000);
    raise(SIGKILL);
}

static void busy(void) {
    cuInit(0);
    launch_many(30000);
}

static void give(void **buffer, size_t *bytes, size_t *most_records) { *buffer = malloc(*bytes = 1 << 20); }

static void take(void *context, unsigned stream, void *buffer, size_t bytes, size_t used_bytes) {
    free(buffer);
    was_served = 1;
}

/* As a profiler does that is switched on in mid-run, with kernels still queued. */
static void own_tool(void) {
    cuInit(0);
    launch_many(100);
    void *cupti = dlopen("./libcupti.so", RTLD_NOW);
    ((int (*)(int))dlsym(cupti, "cuptiActivityEnable"))(10);
    ((int (*)(void *, void *))dlsym(cupti, "cuptiActivityRegisterCallbacks"))(give, take);
    launch_many(1);
    cuCtxSynchronize();
    ((int (*)(int))dlsym(cupti, "cuptiActivityFlushAll"))(1);
    printf("served %d\n", was_served);
}

static void graphs(void) {
    cuInit(0);
    cuStreamBeginCapture_v2(1);
    /* Long enough for kymo's periodic flush to fall due. */
    usleep(600000);
    cuCtxSynchronize();
    printf("the capture gave %d\n", cuStreamEndCapture(1));
    for (int turn = 0; turn < 5; turn++) cuGraphLaunch(NULL, 0); /* GRAPH */
}

static void paused(void) {
    cuInit(0);
    launch_many(100);
    void (*resume)(void) = dlsym(RTLD_DEFAULT, "collector_resume");
    resume();
    launch_many(7);
}

static void blocking_copies(void) {
    cuInit(0);
    for (int turn = 0; turn < 10; turn++) cuMemcpyDtoH_v2(array, array + 2048, 2048); /* BLOCKING */
}

static void batch(void) {
    cuInit(0);
    void *to[] = {array, array + 100, array + 200}, *from[] = {array + 1000, array + 1100, array + 1200};
    cuMemcpyBatchAsync(to, from, (size_t[]){10, 20, 30}, 3); /* BATCH */
}

static void reset(void) {
    void *context, *start;
    size_t pitch;
    cuInit(0);
    cuMemAlloc_v2(&start, MEGABYTE);
    cuMemAllocPitch_v2(&start, &pitch, 999, 2000, 4);
    launch_many(10);
    cuDevicePrimaryCtxReset_v2(0);
    cuCtxCreate_v2(&context, 0, 0);
    cuMemAlloc_v2(&start, 5 * MEGABYTE);
    launch_many(10);
    cuCtxDestroy_v2(context);
}

static void virtual_memory(void) {
    size_t first, second, on_host, start = 1L << 40;
    cuInit(0);
    cuMemCreate(&first, MEGABYTE, &(struct memory_properties){.place = ON_DEVICE}, 0);
    cuMemMap(start, MEGABYTE, 0, first, 0);
    cuMemRelease(first);
    cuMemCreate(&second, 2 * MEGABYTE, &(struct memory_properties){.place = ON_DEVICE}, 0);
    cuMemMap(start + MEGABYTE, 2 * MEGABYTE, 0, second, 0);
    cuMemCreate(&on_host, 9 * MEGABYTE, &(struct memory_properties){.place = ON_HOST}, 0);
    cuMemUnmap(start, 3 * MEGABYTE);
    cuMemRelease(second);
}

int main(int argc, char **argv) {
    SCENARIO(killed);
    SCENARIO(killed_in_driver);
    SCENARIO(busy);
    SCENARIO(own_tool);
    SCENARIO(graphs);
    SCENARIO(paused);
    SCENARIO(blocking_copies);
    SCENARIO(batch);
    SCENARIO(reset);
    SCENARIO(virtual_memory);
}
