// For check-gpu: each step uploads an array, runs a kernel on it, and downloads it.
#include <kymo.h>
#include <stdio.h>

enum { N = 1000000, STEPS = 20, THREADS = 250 };
static float x[N];

__global__ void saxpy(float *y) { y[blockIdx.x * THREADS + threadIdx.x] += 1; }

static void step(float *on_device) {
    cudaMemcpy(on_device, x, sizeof x, cudaMemcpyHostToDevice);
    saxpy<<<N / THREADS, THREADS>>>(on_device);
    cudaDeviceSynchronize();
    cudaMemcpy(x, on_device, sizeof x, cudaMemcpyDeviceToHost);
}

int main() {
    float *on_device;
    if (cudaMalloc(&on_device, sizeof x) != cudaSuccess) return 1;
    kymo_mark("start");
    for (int turn = 0; turn < STEPS; turn++) step(on_device);
    kymo_mark("end");
    printf("%g\n", x[N - 1]);
}
