/* Stands in for libcupti, above cuda_double.c and for one thread. It is built against NVIDIA's headers, so its
 * signatures and records are those of a real version. KERNEL and COPY name that version's records.
 *
 * A kernel takes 10 microseconds and a copy 3, one after another. DOUBLE_CUPTI_VERSION replaces the version, and with
 * DOUBLE_CUPTI_DROPS, records are dropped. */
#include <stddef.h>
#include <stdint.h>

#include <cupti_activity.h>
#include <cupti_driver_cbid.h>
#include <cupti_version.h>
#include <stdlib.h>
#include <time.h>

#include "cuda_double.h"

enum { KERNEL_NS = 10000, COPY_NS = 3000, DEFAULT_STREAM = 7 };

#define NAMED(function) [CUPTI_DRIVER_TRACE_CBID_##function] = #function
static const char *const names[CUPTI_DRIVER_TRACE_CBID_SIZE] = {
    NAMED(cuInit),          NAMED(cuLaunchKernel),       NAMED(cuStreamSynchronize),  NAMED(cuCtxSynchronize),
    NAMED(cuMemAlloc_v2),   NAMED(cuMemFree_v2),         NAMED(cuMemcpyHtoD_v2),      NAMED(cuMemcpyDtoH_v2),
    NAMED(cuMemcpyHtoDAsync_v2), NAMED(cuMemcpyDtoHAsync_v2),
};
static char is_heard[CUPTI_DRIVER_TRACE_CBID_SIZE], is_recorded[128];
static CUpti_CallbackFunc on_call;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static uint8_t *buffer;
static size_t size, used, dropped;
static uint32_t correlation;
static int is_kernel_unfinished;

CUptiResult cuptiGetTimestamp(uint64_t *timestamp) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    /* A clock that has nothing to do with the system's. */
    *timestamp = (now.tv_sec + 123456789) * 1000000000 + now.tv_nsec;
    return CUPTI_SUCCESS;
}

/* A buffer with an unfinished kernel stays, unless it is forced out. */
CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    if (is_kernel_unfinished && flag != CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) return CUPTI_SUCCESS;
    if (buffer) complete(NULL, 0, buffer, size, used);
    buffer = NULL, used = 0;
    return CUPTI_SUCCESS;
}

static void store(const void *record, size_t bytes) {
    if (!is_recorded[*(const CUpti_ActivityKind *)record]) return;
    if (getenv("DOUBLE_CUPTI_DROPS") && correlation % 2) {
        dropped++;
        return;
    }
    if (used + bytes > size) cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    if (!buffer) request(&buffer, &size, &(size_t){0});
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
    if (call->kernel) {
        uint64_t start = work_for(KERNEL_NS);
        KERNEL kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .start = start, .end = start + KERNEL_NS,
                         .contextId = 1, .streamId = stream, .correlationId = correlation, .name = call->kernel,
                         .gridX = call->shape[0], .gridY = 1, .gridZ = 1,
                         .blockX = call->shape[1], .blockY = call->shape[2], .blockZ = 1};
        store(&kernel, sizeof kernel);
    } else if (call->bytes) {
        uint64_t start = work_for(COPY_NS);
        int is_upload = strstr(call->function, "HtoD") != NULL;
        COPY copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY, .start = start, .end = start + COPY_NS, .bytes = call->bytes,
                     .copyKind = is_upload ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD : CUPTI_ACTIVITY_MEMCPY_KIND_DTOH,
                     .contextId = 1, .streamId = stream, .correlationId = correlation};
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
                               .symbolName = call->kernel, .context = (CUcontext)names, .correlationId = correlation};
    if (is_heard[id]) on_call(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
}

CUptiResult cuptiGetVersion(uint32_t *version) {
    *version = getenv("DOUBLE_CUPTI_VERSION") ? atoi(getenv("DOUBLE_CUPTI_VERSION")) : CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback, void *data) {
    if (on_call) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    on_call = callback, double_listener = listen;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) {
    on_call = NULL, double_listener = NULL;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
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
    request = requested, complete = completed, double_listener = listen;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *start, size_t bytes, CUpti_Activity **record) {
    size_t last_bytes = !*record ? 0 : (*record)->kind == CUPTI_ACTIVITY_KIND_MEMCPY ? sizeof(COPY) : sizeof(KERNEL);
    uint8_t *next = *record ? (uint8_t *)*record + last_bytes : start;
    *record = (CUpti_Activity *)next;
    return next < start + bytes ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
    *count = dropped, dropped = 0;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return is_recorded[kind] = 1, CUPTI_SUCCESS; }
CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *device) { return *device = 0, CUPTI_SUCCESS; }

/* The driver's double makes no copies between devices, so that record is checked here. */
#define IS_AT(field, offset) _Static_assert(offsetof(CUpti_ActivityMemcpyPtoP4, field) == (offset), #field)
IS_AT(start, offsetof(COPY, start));
IS_AT(end, offsetof(COPY, end));
IS_AT(deviceId, offsetof(COPY, deviceId));
IS_AT(streamId, offsetof(COPY, streamId));
IS_AT(correlationId, offsetof(COPY, correlationId) + 16);
_Static_assert(CUPTI_ACTIVITY_KIND_MEMCPY2 == 22 && CUPTI_ACTIVITY_FLAG_FLUSH_FORCED == 1, "constants");
