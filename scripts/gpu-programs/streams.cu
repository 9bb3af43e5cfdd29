// For check-gpu: threads run kernels side by side, each on a stream of its own, and time them with CUDA's events.
#include <stdio.h>

#include <thread>
#include <vector>

enum { THREADS = 4, STEPS = 25, BYTES = 1000000, CYCLES = 4000000 };

__global__ void spin() {
    for (long long start = clock64(); clock64() - start < CYCLES;) {
    }
}

static void step(cudaStream_t stream, char *on_device, char *pinned, cudaEvent_t before, cudaEvent_t after) {
    cudaMemcpyAsync(on_device, pinned, BYTES, cudaMemcpyHostToDevice, stream);
    cudaEventRecord(before, stream);
    spin<<<1, 32, 0, stream>>>();
    cudaEventRecord(after, stream);
    cudaMemcpyAsync(pinned, on_device, BYTES, cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
}

static void work(double *total_ms) {
    cudaStream_t stream;
    cudaEvent_t before, after;
    char *on_device, *pinned;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaEventCreate(&before), cudaEventCreate(&after);
    cudaMalloc(&on_device, BYTES), cudaMallocHost(&pinned, BYTES);
    for (int turn = 0; turn < STEPS; turn++) {
        float ms = 0;
        step(stream, on_device, pinned, before, after);
        cudaEventElapsedTime(&ms, before, after);
        *total_ms += ms;
    }
}

int main() {
    // The first launch loads the kernel, which events would take for its time.
    spin<<<1, 32>>>();
    if (cudaDeviceSynchronize() != cudaSuccess) return 1;
    std::vector<double> times_ms(THREADS);
    std::vector<std::thread> threads;
    for (double &ms : times_ms) threads.emplace_back(work, &ms);
    double total_ms = 0;
    for (int index = 0; index < THREADS; index++) threads[index].join(), total_ms += times_ms[index];
    printf("%.6f\n", total_ms / 1000);
}
