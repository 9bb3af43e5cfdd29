// For check-gpu: acts out the scenario that its argument names, and prints its result.
#include <collectorAPI.h>
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STEPS = 20, SLOW_CYCLES = 20000000, LAUNCHES = 100000 };

#define CHECK(call) \
    if (int status = (call)) exit((fprintf(stderr, "%s gave %d\n", #call, status), 1))

__device__ int runs;

__global__ void count(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {
    }
    runs++;
}

static void step(long long cycles = 0, cudaStream_t stream = 0) { count<<<1, 1, 0, stream>>>(cycles); }

static void steps() {
    for (int turn = 0; turn < STEPS; turn++) step();
}

static int fetch_runs() {
    int result;
    CHECK(cudaMemcpyFromSymbol(&result, runs, sizeof result));
    return result;
}

static size_t free_bytes() {
    size_t free, total;
    CHECK(cudaMemGetInfo(&free, &total));
    return free;
}

// The device's free memory must not shrink as a graph is launched again and again.
static void graph() {
    cudaStream_t stream;
    cudaGraph_t captured;
    cudaGraphExec_t graph;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int turn = 0; turn < STEPS; turn++) step(0, stream);
    CHECK(cudaStreamEndCapture(stream, &captured));
    CHECK(cudaGraphInstantiateWithFlags(&graph, captured, 0));
    size_t early_bytes = 0;
    for (int turn = 0; turn < LAUNCHES; turn++) {
        CHECK(cudaGraphLaunch(graph, stream));
        if (turn == LAUNCHES / 10) early_bytes = (cudaStreamSynchronize(stream), free_bytes());
    }
    printf("%d runs, leaked %d\n", fetch_runs(), free_bytes() + (16 << 20) < early_bytes);
}

#if CUDART_VERSION >= 12040
__global__ void count_down(cudaGraphConditionalHandle goes_on) { cudaGraphSetConditional(goes_on, ++runs % STEPS != 0); }

static void conditional_graph() {
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    for (int turn = 0; turn < STEPS; turn++) {
        cudaGraph_t outer;
        cudaGraphNode_t node;
        cudaGraphExec_t graph;
        cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
        CHECK(cudaGraphCreate(&outer, 0));
        CHECK(cudaGraphConditionalHandleCreate(&loop.conditional.handle, outer, 1, cudaGraphCondAssignDefault));
        loop.conditional.type = cudaGraphCondTypeWhile, loop.conditional.size = 1;
#if CUDART_VERSION >= 13000
        CHECK(cudaGraphAddNode(&node, outer, NULL, NULL, 0, &loop));
#else
        CHECK(cudaGraphAddNode(&node, outer, NULL, 0, &loop));
#endif
        cudaGraph_t body = loop.conditional.phGraph_out[0];
        CHECK(cudaStreamBeginCaptureToGraph(stream, body, NULL, NULL, 0, cudaStreamCaptureModeGlobal));
        count_down<<<1, 1, 0, stream>>>(loop.conditional.handle);
        CHECK(cudaStreamEndCapture(stream, NULL));
        CHECK(cudaGraphInstantiateWithFlags(&graph, outer, 0));
        CHECK(cudaGraphLaunch(graph, stream));
    }
    printf("%d runs\n", fetch_runs());
}
#endif

static void paused() {
    steps();
    collector_pause();
    steps();
    collector_resume();
    steps();
    printf("%d runs\n", fetch_runs());
}

static void blocking_copy() {
    for (int turn = 0; turn < STEPS; turn++) step(SLOW_CYCLES), fetch_runs();
}

static void reset() {
    for (int turn = 0; turn < 2; turn++) {
        void *memory;
        CHECK(cudaMalloc(&memory, 8 << 20));
        steps();
        CHECK(cudaDeviceReset());
    }
}

static void virtual_memory() {
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr start;
    const size_t bytes = 8 << 20;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CHECK(cudaFree(NULL));
    CHECK(cuMemAddressReserve(&start, bytes, 0, 0, 0));
    CHECK(cuMemCreate(&handle, bytes, &properties, 0));
    CHECK(cuMemMap(start, bytes, 0, handle, 0));
    CHECK(cuMemRelease(handle));
    CHECK(cuMemUnmap(start, bytes));
}

#if CUDART_VERSION >= 13000
static void batch() {
    void *to[STEPS], *from[STEPS];
    size_t bytes[STEPS], first = 0;
    cudaStream_t stream;
    cudaMemcpyAttributes attributes = {cudaMemcpySrcAccessOrderStream};
    CHECK(cudaStreamCreate(&stream));
    for (int index = 0; index < STEPS; index++) {
        CHECK(cudaMalloc(&to[index], bytes[index] = 1000));
        CHECK(cudaMallocHost(&from[index], 1000));
    }
    CHECK(cudaMemcpyBatchAsync(to, from, bytes, STEPS, &attributes, &first, 1, stream));
    CHECK(cudaStreamSynchronize(stream));
}
#endif

static size_t served_bytes;

static void on_call() {}
static void give(void **buffer, size_t *bytes, size_t *most_records) { *buffer = malloc(*bytes = 1 << 20), *most_records = 0; }
static void take(void *, unsigned, void *buffer, size_t, size_t used_bytes) { free(buffer), served_bytes += used_bytes; }

// Starts a profiler of its own in mid-run, on the CUPTI that OWN_CUPTI names.
static void own_profiler() {
    const unsigned kernels = 10, forced = 1;
    void *subscriber;
    steps();
    fetch_runs();
    void *cupti = dlopen(getenv("OWN_CUPTI"), RTLD_NOW);
    CHECK(cupti == NULL);
    CHECK(((int (*)(void **, void (*)(), void *))dlsym(cupti, "cuptiSubscribe"))(&subscriber, on_call, NULL));
    CHECK(((int (*)(void *, void *))dlsym(cupti, "cuptiActivityRegisterCallbacks"))((void *)give, (void *)take));
    CHECK(((int (*)(unsigned))dlsym(cupti, "cuptiActivityEnable"))(kernels));
    steps();
    fetch_runs();
    CHECK(((int (*)(unsigned))dlsym(cupti, "cuptiActivityFlushAll"))(forced));
    printf("served %zu bytes\n", served_bytes);
}

#define SCENARIO(name) \
    if (argc > 1 && strcmp(argv[1], #name) == 0) return name(), 0

// Exits with 77 if this version of CUDA lacks the scenario.
int main(int argc, char **argv) {
    SCENARIO(graph);
    SCENARIO(paused);
    SCENARIO(blocking_copy);
    SCENARIO(reset);
    SCENARIO(virtual_memory);
    SCENARIO(own_profiler);
#if CUDART_VERSION >= 12040
    SCENARIO(conditional_graph);
#endif
#if CUDART_VERSION >= 13000
    SCENARIO(batch);
#endif
    return 77;
}
