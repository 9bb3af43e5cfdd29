// Prints the microseconds that it takes to launch an empty kernel: queued, and then with a wait for each.
#include <stdio.h>

#include <chrono>

enum { LAUNCHES = 100000 };

__global__ void nothing() {}

static double each_us(bool waits) {
    auto start = std::chrono::steady_clock::now();
    for (int turn = 0; turn < LAUNCHES; turn++) {
        nothing<<<1, 32>>>();
        if (waits) cudaDeviceSynchronize();
    }
    cudaDeviceSynchronize();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / LAUNCHES;
}

int main() {
    nothing<<<1, 32>>>();
    if (cudaDeviceSynchronize() != cudaSuccess) return 1;
    double queued_us = each_us(false);
    printf("%.3f %.3f\n", queued_us, each_us(true));
}
