/* Preloaded, it counts the aligned allocations, which glibc's libmemusage.so does not wrap.
 * Like that, it reports only in the program that MEMUSAGE_PROG_NAME names. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static atomic_size_t calls, bytes;

static void *counted(const char *function, size_t size) {
    calls++;
    bytes += size;
    return dlsym(RTLD_NEXT, function);
}

void *memalign(size_t alignment, size_t size) {
    return ((typeof(&memalign))counted(__func__, size))(alignment, size);
}

void *aligned_alloc(size_t alignment, size_t size) {
    return ((typeof(&aligned_alloc))counted(__func__, size))(alignment, size);
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    return ((typeof(&posix_memalign))counted(__func__, size))(block, alignment, size);
}

__attribute__((destructor)) static void tell(void) {
    if (strcmp(program_invocation_short_name, getenv("MEMUSAGE_PROG_NAME")) != 0) return;
    fprintf(stderr, "aligned calls: %zu, aligned bytes: %zu\n", (size_t)calls, (size_t)bytes);
}
