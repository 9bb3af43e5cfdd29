/* The functions of the driver's double that the tests' CUDA programs call. */
#pragma once

#include <stddef.h>

struct memory_properties {
    int kind, sharing, place, device;
};

int cuInit(unsigned flags), cuCtxSynchronize(void), cuCtxCreate_v2(void **context, unsigned flags, int device);
int cuCtxDestroy_v2(void *context), cuDevicePrimaryCtxReset_v2(int device);
int cuMemAlloc_v2(void **start, size_t bytes), cuMemFree_v2(void *start);
int cuMemAllocPitch_v2(void **start, size_t *pitch, size_t width, size_t height, unsigned element_bytes);
int cuMemCreate(size_t *handle, size_t bytes, const struct memory_properties *, size_t flags), cuMemRelease(size_t handle);
int cuMemMap(size_t start, size_t bytes, size_t offset, size_t handle, size_t flags), cuMemUnmap(size_t start, size_t bytes);
int cuMemcpyHtoD_v2(void *to, const void *from, size_t bytes), cuMemcpyDtoH_v2(void *to, const void *from, size_t bytes);
int cuMemcpyBatchAsync(void **to, void **from, size_t *bytes, size_t count);
int cuStreamBeginCapture_v2(size_t stream), cuStreamEndCapture(size_t stream), cuGraphLaunch(void *graph, size_t stream);
int cuLaunchKernel(const char *kernel, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned x, unsigned y,
                   unsigned z, unsigned shared_bytes, size_t stream, void **arguments, void **extra);

#define launch(kernel) cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, 0, NULL, NULL)
