/* Calls the driver as a CUDA program does, through a runtime and stubs that are linked into it. */
#include "cuda_calls.h"

static void cudaLaunchKernel(const char *kernel) { cuLaunchKernel(kernel, 8, 1, 1, 256, 1, 1, 0, 2, NULL, NULL); }
static void __device_stub__Z5saxpyPf(void) { cudaLaunchKernel("_Z5saxpyPf"); }
static void saxpy(void) { __device_stub__Z5saxpyPf(); }

int main(void) {
    static float x[1000];
    void *on_device;
    cuInit(0);
    cuMemAlloc_v2(&on_device, sizeof x); /* ALLOC */
    cuMemcpyHtoD_v2(on_device, x, sizeof x); /* UP */
    saxpy(); /* LAUNCH */
    cuCtxSynchronize(); /* WAIT */
    cuMemcpyDtoH_v2(x, on_device, sizeof x / 2); /* DOWN */
    cuMemFree_v2(on_device);
}
