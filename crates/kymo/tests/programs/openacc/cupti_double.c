/* Stands in for libcupti, above cuda_double.c and for one thread. It is built against NVIDIA's headers, so its
 * signatures and records are those of a real version. KERNEL and COPY name that version's records.
 *
 * A kernel or a graph takes 10 microseconds and a copy 3, one after another. Where NVIDIA does not say what CUPTI does,
 * it does the worst: it holds the driver until it is finalised, a flush voids a capture, and a context's end loses the
 * records that were not fetched by then.
 *
 * | Variable             | Effect                                                                 |
 * | DOUBLE_CUPTI_VERSION | Replaces the version.                                                  |
 * | DOUBLE_CUPTI_FAULT   | "drops" records, leaves them "incomplete", or has "nameless" functions. |
 * | DOUBLE_CUPTI_TOTALS  | At exit, it prints the kernels that it traced and its largest buffer.   | */
#include <stddef.h>
#include <stdint.h>

#include <cupti_activity.h>
#include <cupti_driver_cbid.h>
#include <cupti_version.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "cuda_double.h"

enum { KERNEL_NS = 10000, COPY_NS = 3000, DEFAULT_STREAM = 7 };

#define HAS_BATCHES (CUPTI_API_VERSION >= 26)
#define NAMED(function) [CUPTI_DRIVER_TRACE_CBID_##function] = #function
static const char *const names[CUPTI_DRIVER_TRACE_CBID_SIZE] = {
    NAMED(cuInit),          NAMED(cuLaunchKernel),       NAMED(cuStreamSynchronize),  NAMED(cuCtxSynchronize),
    NAMED(cuMemAlloc_v2),   NAMED(cuMemFree_v2),         NAMED(cuMemcpyHtoD_v2),      NAMED(cuMemcpyDtoH_v2),
    NAMED(cuMemcpyHtoDAsync_v2), NAMED(cuMemcpyDtoHAsync_v2), NAMED(cuMemAllocPitch_v2),
    NAMED(cuMemCreate),     NAMED(cuMemRelease),         NAMED(cuMemMap),             NAMED(cuMemUnmap),
    NAMED(cuCtxDestroy_v2), NAMED(cuDevicePrimaryCtxReset_v2),
    NAMED(cuGraphLaunch),   NAMED(cuStreamBeginCapture_v2), NAMED(cuStreamEndCapture),
#if HAS_BATCHES
    NAMED(cuMemcpyBatchAsync),
#endif
};
static char is_heard[CUPTI_DRIVER_TRACE_CBID_SIZE], is_recorded[128];
static CUpti_CallbackFunc on_call;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static uint8_t *buffer;
static size_t size, used, dropped, traced_kernels, largest_size;
static uint32_t correlation;
static int is_kernel_unfinished;

/* The real one has this too, for its records of OpenACC. */
extern int acc_get_device_type(void) __attribute__((weak, visibility("default")));
int has_openacc(void) { return acc_get_device_type != NULL; }

static int has_fault(const char *fault) {
    return getenv("DOUBLE_CUPTI_FAULT") && strcmp(getenv("DOUBLE_CUPTI_FAULT"), fault) == 0;
}

__attribute__((destructor)) static void print_totals(void) {
    if (getenv("DOUBLE_CUPTI_TOTALS")) printf("traced %zu kernels in buffers of %zu\n", traced_kernels, largest_size);
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    /* A clock that has nothing to do with the system's. */
    *timestamp = (now.tv_sec + 123456789) * 1000000000 + now.tv_nsec;
    return CUPTI_SUCCESS;
}

/* A buffer with an unfinished kernel stays, unless it is forced out. */
CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    double_is_capture_void = 1;
    if (is_kernel_unfinished && flag != CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) return CUPTI_SUCCESS;
    if (buffer) complete(NULL, 0, buffer, size, used);
    buffer = NULL, used = 0;
    return CUPTI_SUCCESS;
}

static void store(const void *record, size_t bytes) {
    if (!is_recorded[*(const CUpti_ActivityKind *)record]) return;
    if (has_fault("drops") && correlation % 2) {
        dropped++;
        return;
    }
    if (used + bytes > size) cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    if (!buffer) request(&buffer, &size, &(size_t){0});
    if (size > largest_size) largest_size = size;
    traced_kernels += *(const CUpti_ActivityKind *)record == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    memcpy(buffer + used, record, bytes);
    used += bytes;
}

/* The work is over by the time that the call returns. */
static uint64_t work_for(uint64_t nanoseconds) {
    uint64_t start, now;
    cuptiGetTimestamp(&start);
    do cuptiGetTimestamp(&now);
    while (now < start + nanoseconds);
    return start;
}

static void record(const struct driver_call *call) {
    uint32_t stream = DEFAULT_STREAM + call->stream;
    if (call->kernel || strstr(call->function, "Synchronize")) is_kernel_unfinished = call->kernel != NULL;
    if (strstr(call->function, "Reset") || strstr(call->function, "Destroy")) {
        used = 0;
    } else if (strstr(call->function, "Graph") && is_recorded[CUPTI_ACTIVITY_KIND_GRAPH_TRACE]) {
        uint64_t start = work_for(KERNEL_NS);
        CUpti_ActivityGraphTrace graph = {.kind = CUPTI_ACTIVITY_KIND_GRAPH_TRACE, .start = start, .end = start + KERNEL_NS,
                                          .contextId = 1, .graphId = 2, .streamId = stream, .correlationId = correlation};
        store(&graph, sizeof graph);
    } else if (call->kernel) {
        uint64_t start = work_for(KERNEL_NS);
        KERNEL kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .start = start, .end = start + KERNEL_NS,
                         .contextId = 1, .streamId = stream, .correlationId = correlation, .name = call->kernel,
                         .gridX = call->shape[0], .gridY = 1, .gridZ = 1,
                         .blockX = call->shape[1], .blockY = call->shape[2], .blockZ = 1};
        store(&kernel, sizeof kernel);
    } else if (call->bytes) {
        uint64_t start = work_for(COPY_NS);
        int is_upload = strstr(call->function, "DtoH") == NULL;
        COPY copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY, .start = start, .end = start + COPY_NS, .bytes = call->bytes,
                     .copyKind = is_upload ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD : CUPTI_ACTIVITY_MEMCPY_KIND_DTOH,
                     .contextId = 1, .streamId = stream, .correlationId = correlation};
#if HAS_BATCHES
        copy.copyCount = call->copies ? call->copies : 1;
#endif
        store(&copy, sizeof copy);
    }
}

static void listen(const struct driver_call *call, int is_exit) {
    uint32_t id = 0;
    while (!names[id] || strcmp(names[id], call->function) != 0) id++;
    if (is_exit) record(call);
    else correlation++;
    CUpti_CallbackData data = {.callbackSite = is_exit ? CUPTI_API_EXIT : CUPTI_API_ENTER, .functionName = names[id],
                               .functionParams = call->arguments, .functionReturnValue = &(CUresult){CUDA_SUCCESS},
                               .symbolName = call->kernel, .context = double_context ? double_context : (void *)names,
                               .correlationId = correlation};
    if (is_heard[id]) on_call(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
}

CUptiResult cuptiGetVersion(uint32_t *version) {
    *version = getenv("DOUBLE_CUPTI_VERSION") ? atoi(getenv("DOUBLE_CUPTI_VERSION")) : CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

static int attach(void) {
    if (!double_listener) double_listener = listen;
    return double_listener == listen;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback, void *data) {
    if (on_call || !attach()) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    on_call = callback;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) {
    on_call = NULL;
    memset(is_heard, 0, sizeof is_heard);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize(void) { return double_listener = NULL, CUPTI_SUCCESS; }

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    if (has_fault("nameless")) return *name = NULL, CUPTI_ERROR_UNKNOWN;
    *name = domain == CUPTI_CB_DOMAIN_DRIVER_API && id < CUPTI_DRIVER_TRACE_CBID_SIZE ? names[id] : NULL;
    return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
    is_heard[id] = enable && domain == CUPTI_CB_DOMAIN_DRIVER_API;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc requested,
                                           CUpti_BuffersCallbackCompleteFunc completed) {
    request = requested, complete = completed;
    return attach() ? CUPTI_SUCCESS : CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
}

static size_t size_of(const CUpti_Activity *record) {
    if (record->kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE) return sizeof(CUpti_ActivityGraphTrace);
    return record->kind == CUPTI_ACTIVITY_KIND_MEMCPY ? sizeof(COPY) : sizeof(KERNEL);
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *start, size_t bytes, CUpti_Activity **record) {
    if (*record && has_fault("incomplete")) return CUPTI_ERROR_INVALID_KIND;
    uint8_t *next = *record ? (uint8_t *)*record + size_of(*record) : start;
    *record = (CUpti_Activity *)next;
    return next < start + bytes ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
    *count = dropped, dropped = 0;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return is_recorded[kind] = 1, CUPTI_SUCCESS; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return is_recorded[kind] = 0, CUPTI_SUCCESS; }
CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *device) { return *device = 0, CUPTI_SUCCESS; }

/* The driver's double makes no copies between devices, so that record is checked here. */
#define IS_AT(field, offset) _Static_assert(offsetof(CUpti_ActivityMemcpyPtoP4, field) == (offset), #field)
IS_AT(start, offsetof(COPY, start));
IS_AT(end, offsetof(COPY, end));
IS_AT(deviceId, offsetof(COPY, deviceId));
IS_AT(streamId, offsetof(COPY, streamId));
IS_AT(correlationId, offsetof(COPY, correlationId) + 16);
_Static_assert(CUPTI_ACTIVITY_KIND_MEMCPY2 == 22 && CUPTI_ACTIVITY_FLAG_FLUSH_FORCED == 1, "constants");

/* The driver's double declares its functions itself, so what kymo reads of the real ones is checked here. */
_Static_assert(offsetof(CUmemAllocationProp, location.type) == 8 && offsetof(CUmemAllocationProp, location.id) == 12 &&
               CU_MEM_LOCATION_TYPE_DEVICE == 1, "the properties of virtual memory");
