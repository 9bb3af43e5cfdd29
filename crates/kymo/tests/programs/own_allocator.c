/* Replaces malloc with a slow one that aborts if it is entered twice on a thread, as from a signal handler. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "burn.h"

enum { HEADER = 16 };
static _Alignas(HEADER) char arena[64 << 20];
static atomic_size_t used;
static __thread volatile int inside;

FRAME void *malloc(size_t size) {
    if (inside++) abort();
    for (unsigned step = 0; step < 100000; step++) __asm__ volatile("" : "+r"(step));
    size_t bytes = HEADER + (size + HEADER - 1) / HEADER * HEADER, offset = atomic_fetch_add(&used, bytes);
    if (offset + bytes > sizeof arena) abort();
    memcpy(arena + offset, &size, sizeof size);
    inside--;
    return arena + offset + HEADER;
}

void free(void *block) {
    if (inside || (block && ((char *)block < arena || (char *)block > arena + sizeof arena))) abort();
}

void *calloc(size_t count, size_t size) { return malloc(count * size); }

void *memalign(size_t alignment, size_t size) {
    char *block = malloc(size + alignment);
    return block + -(size_t)block % alignment;
}

void *realloc(void *old, size_t size) {
    size_t old_size = old ? *(size_t *)((char *)old - HEADER) : 0;
    void *block = malloc(size);
    return old ? memcpy(block, old, old_size < size ? old_size : size) : block;
}

FRAME void *allocate(void *unused) {
    for_cpu_seconds(0.3) free(malloc(24));
    return unused;
}

int main(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, allocate, NULL) == 0);
    allocate(NULL);
    CHECK(pthread_join(thread, NULL) == 0);
    puts("done");
}
