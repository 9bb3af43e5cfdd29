/* A library of the program's with a profiler of its own, as PyTorch has. It is linked to a CUPTI, or has one inside. */
#include <stdio.h>
#include <stdlib.h>

int cuptiSubscribe(void **, void *, void *), cuptiActivityRegisterCallbacks(void *, void *);
int cuptiActivityEnable(int), cuptiActivityFlushAll(unsigned);

enum { KERNELS = 10, FORCED = 1 };

static size_t served_bytes;

static void on_call(void) {}

static void give(void **buffer, size_t *bytes, size_t *most_records) { *buffer = malloc(*bytes = 1 << 20); }

static void take(void *context, unsigned stream, void *buffer, size_t bytes, size_t used_bytes) {
    free(buffer);
    served_bytes += used_bytes;
}

__attribute__((visibility("default"))) void profile(void (*work)(void)) {
    void *subscriber;
    printf("subscribing gave %d\n", cuptiSubscribe(&subscriber, on_call, NULL));
    cuptiActivityRegisterCallbacks(give, take);
    cuptiActivityEnable(KERNELS);
    work();
    cuptiActivityFlushAll(FORCED);
    printf("served %zu bytes\n", served_bytes);
}
