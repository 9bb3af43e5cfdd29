// For check-gpu: runs kernels of 10 ms, with some always queued, and is killed when 300 have finished.
#include <signal.h>

enum { STEPS = 300, QUEUED = 2, NANOSECONDS = 10000000 };

__device__ unsigned long long now() {
    unsigned long long nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
}

__global__ void spin() {
    for (unsigned long long start = now(); now() - start < NANOSECONDS;) {
    }
}

static void step(cudaEvent_t done) {
    cudaEventSynchronize(done);
    spin<<<1, 32>>>();
    cudaEventRecord(done);
}

int main() {
    cudaEvent_t done[QUEUED];
    for (cudaEvent_t &event : done)
        if (cudaEventCreate(&event) != cudaSuccess) return 1;
    for (int turn = 0; turn < STEPS + QUEUED; turn++) step(done[turn % QUEUED]);
    raise(SIGKILL);
}
