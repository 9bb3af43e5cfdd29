/* Stands in for libcuda.so.1: one device, whose memory is the heap. Kernels do not run, so results mean nothing.
 *
 *   gcc -shared -fPIC cuda_double.c -o libcuda.so.1
 *
 * At exit it prints the bytes that it copied. With DOUBLE_WAIT_US, a synchronisation takes that long; with
 * DOUBLE_COPY_US, a copy of a kilobyte or more does. A time of "kill" ends the process there. With
 * DOUBLE_OTHER_TOOL, it serves a tool already, as it does under Nsight. */
#include "cuda_double.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NO_CONTEXT = 201, NOT_FOUND = 500, NOT_READY = 600, CAPTURE_VOID = 901, MOST_BLOCKS = 256 };
enum { MOST_THREADS = 1, WARP_SIZE = 10, BLOCK_REGISTERS = 12, CORE_THREADS = 39, CORE_REGISTERS = 82 };

void (*double_listener)(const struct driver_call *, int);

_Thread_local void *double_context;
int double_is_capture_void;

static atomic_size_t uploaded, downloaded, streams, handles;
static struct {
    char *_Atomic start;
    size_t bytes;
} blocks[MOST_BLOCKS];

/* Does the work between the two notices of a call. */
#define CALL(work, ...) \
    do { \
        struct driver_call call = {.function = __func__, __VA_ARGS__}; \
        if (double_listener) double_listener(&call, 0); \
        work; \
        if (double_listener) double_listener(&call, 1); \
        return 0; \
    } while (0)

static void take_time(const char *variable) {
    const char *time = getenv(variable);
    if (time && strcmp(time, "kill") == 0) raise(SIGKILL);
    if (time) usleep(atoi(time));
}

static void copy(void *to, const void *from, size_t bytes, atomic_size_t *total) {
    memcpy(to, from, bytes);
    *total += bytes;
    if (bytes >= 1024) take_time("DOUBLE_COPY_US");
}

__attribute__((destructor)) static void print_totals(void) {
    printf("copied %zu up %zu down\n", uploaded, downloaded);
}

static void other_tool(const struct driver_call *call, int is_exit) {}

int cuInit(unsigned flags) {
    if (getenv("DOUBLE_OTHER_TOOL")) double_listener = other_tool;
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *tool = path ? dlopen(path, RTLD_NOW) : NULL;
    return tool ? !((int (*)(void))dlsym(tool, "InitializeInjection"))() : 0;
}

int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char *name, int size, int device) { return snprintf(name, size, "double"), 0; }
int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuFuncGetAttribute(int *value, int which, void *function) { return *value = which == 0 ? 1024 : 32, 0; }

int cuDeviceGetAttribute(int *value, int which, int device) {
    static const int values[128] = {
        [MOST_THREADS] = 1024, [WARP_SIZE] = 32, [BLOCK_REGISTERS] = 65536, [CORE_THREADS] = 2048,
        [CORE_REGISTERS] = 65536,
    };
    *value = which < 128 && values[which] ? values[which] : 1;
    return 0;
}

int cuCtxCreate_v2(void **made, unsigned flags, int device) { return *made = double_context = blocks, 0; }
int cuCtxPushCurrent_v2(void *pushed) { return double_context = pushed, 0; }
int cuCtxGetCurrent(void **current) { return *current = double_context, 0; }
int cuCtxGetDevice(int *device) { return *device = 0, double_context ? 0 : NO_CONTEXT; }
int cuModuleGetGlobal_v2(void) { return NOT_FOUND; }
int cuModuleGetFunction(const char **function, void *module, const char *name) { return *function = name, 0; }
int cuStreamCreate(size_t *stream, unsigned flags) { return *stream = ++streams, 0; }
int cuStreamQuery(void) { return NOT_READY; }

int cuStreamAddCallback(void *stream, void (*callback)(void *, int, void *), void *data, unsigned flags) {
    callback(stream, 0, data);
    return 0;
}

static char *allocate(size_t bytes) {
    char *start = aligned_alloc(256, (bytes + 255) / 256 * 256);
    for (int index = 0; index < MOST_BLOCKS; index++)
        if (atomic_compare_exchange_strong(&blocks[index].start, &(char *){NULL}, start))
            return blocks[index].bytes = bytes, start;
    abort();
}

static void release(char *start) {
    for (int index = 0; index < MOST_BLOCKS; index++)
        if (blocks[index].start == start) {
            blocks[index].bytes = 0;
            blocks[index].start = NULL;
            break;
        }
    free(start);
}

int cuMemAlloc_v2(char **start, size_t bytes) { CALL(*start = allocate(bytes), .arguments = {(size_t)start, bytes}); }
int cuMemFree_v2(char *start) { CALL(release(start), .arguments = {(size_t)start}); }

int cuMemAllocPitch_v2(char **start, size_t *pitch, size_t width, size_t height, unsigned element_bytes) {
    CALL(*start = allocate((*pitch = width + 1) * height), .arguments = {(size_t)start, (size_t)pitch, width, height});
}

/* Virtual memory has handles and addresses, but no bytes. */
int cuMemCreate(size_t *handle, size_t bytes, const void *properties) {
    CALL(*handle = ++handles, .arguments = {(size_t)handle, bytes, (size_t)properties});
}
int cuMemRelease(size_t handle) { CALL(, .arguments = {handle}); }
int cuMemMap(size_t start, size_t bytes, size_t offset, size_t handle) { CALL(, .arguments = {start, bytes, offset, handle}); }
int cuMemUnmap(size_t start, size_t bytes) { CALL(, .arguments = {start, bytes}); }

int cuCtxDestroy_v2(void *context) { CALL(, .arguments = {(size_t)context}); }
/* The upper half of the word is whatever was there. */
int cuDevicePrimaryCtxReset_v2(int device) { CALL(, .arguments = {0xdeadUL << 32 | device}); }

int cuMemGetAddressRange_v2(char **start, size_t *bytes, char *inside) {
    for (int index = 0; index < MOST_BLOCKS; index++) {
        *start = blocks[index].start, *bytes = blocks[index].bytes;
        if (*start && inside >= *start && inside < *start + *bytes) return 0;
    }
    return NOT_FOUND;
}

#define COPY(name, total, queue) \
    int name(void *to, const void *from, size_t bytes, size_t stream) { \
        CALL(copy(to, from, bytes, &total), .stream = queue, .bytes = bytes); \
    }
COPY(cuMemcpyHtoD_v2, uploaded, 0)
COPY(cuMemcpyDtoH_v2, downloaded, 0)
COPY(cuMemcpyHtoDAsync_v2, uploaded, stream)
COPY(cuMemcpyDtoHAsync_v2, downloaded, stream)

int cuMemcpyBatchAsync(void **to, void **from, size_t *bytes, size_t count) {
    size_t all_bytes = 0;
    for (size_t index = 0; index < count; index++) all_bytes += bytes[index];
    CALL(while (count--) copy(to[count], from[count], bytes[count], &uploaded), .bytes = all_bytes, .copies = count);
}

int cuStreamBeginCapture_v2(size_t stream) { CALL(double_is_capture_void = 0, .stream = stream); }
int cuGraphLaunch(void *graph, size_t stream) { CALL(, .kernel = "node", .stream = stream); }

int cuStreamEndCapture(size_t stream) {
    int is_void = double_is_capture_void;
    struct driver_call call = {.function = __func__};
    for (int is_exit = 0; double_listener && is_exit < 2; is_exit++) double_listener(&call, is_exit);
    return is_void ? CAPTURE_VOID : 0;
}

int cuLaunchKernel(const char *kernel, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned x, unsigned y,
                   unsigned z, unsigned shared_bytes, size_t stream, void **arguments, void **extra) {
    CALL(, .kernel = kernel, .stream = stream, .shape = {blocks_x, x, y});
}

int cuStreamSynchronize(size_t stream) { CALL(take_time("DOUBLE_WAIT_US"), .stream = stream); }
int cuCtxSynchronize(void) { CALL(take_time("DOUBLE_WAIT_US")); }

/* libgomp's plugin wants these to exist. */
#define IDLE(name) int name(void) { return 0; }
IDLE(cuCtxPopCurrent_v2) IDLE(cuDeviceTotalMem_v2) IDLE(cuMemGetInfo_v2)
IDLE(cuEventCreate) IDLE(cuEventDestroy_v2) IDLE(cuEventElapsedTime) IDLE(cuEventQuery) IDLE(cuEventRecord)
IDLE(cuEventSynchronize) IDLE(cuStreamDestroy_v2) IDLE(cuStreamWaitEvent)
IDLE(cuLinkAddData) IDLE(cuLinkComplete) IDLE(cuLinkCreate) IDLE(cuLinkDestroy)
IDLE(cuModuleLoad) IDLE(cuModuleLoadData) IDLE(cuModuleUnload)
IDLE(cuMemAllocHost_v2) IDLE(cuMemFreeHost) IDLE(cuMemHostGetDevicePointer_v2) IDLE(cuMemcpy) IDLE(cuMemcpyDtoDAsync_v2)
