/* Counts the events of a program that is linked with `--wrap`, and so needs no change.

   An event is `begun` before kymo can see it, and `settled` once its thread has gone on to something else. So whenever
   the program dies, kymo must have at least the settled events and at most the begun ones: one more a thread. */
#include "expected_counts.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct {
    _Atomic uint64_t begun, settled;
} *entries;
static __thread _Atomic uint64_t *_Atomic unsettled;

/* At the first event, which may come before any constructor. `refuse` lets this way of sharing through. */
static void map_counts(void) {
    int file = open("expected-counts", O_RDWR);
    entries = mmap(NULL, KINDS * sizeof *entries, PROT_READ | PROT_WRITE, MAP_SHARED_VALIDATE, file, 0);
    if (entries == MAP_FAILED) abort();
    close(file);
}

static void settle_and_hold(_Atomic uint64_t *next) {
    _Atomic uint64_t *previous = atomic_exchange(&unsettled, next);
    if (previous) ++*previous;
}

void count_event(enum kind kind) {
    if (!entries) map_counts();
    entries[kind].begun++;
    settle_and_hold(&entries[kind].settled);
}

static void leave_to_parent(void) { unsettled = NULL; }

__attribute__((constructor(101))) static void watch_forks(void) { pthread_atfork(NULL, NULL, leave_to_parent); }

/* The hooks end in jumps, so that kymo finds the program's own frame. */
void __real___cyg_profile_func_enter(void *function, void *site);
void __wrap___cyg_profile_func_enter(void *function, void *site) {
    count_event(FUNCTION_CALL);
    __real___cyg_profile_func_enter(function, site);
}

void __real___cyg_profile_func_exit(void *function, void *site);
void __wrap___cyg_profile_func_exit(void *function, void *site) {
    settle_and_hold(NULL);
    __real___cyg_profile_func_exit(function, site);
}

void __real_kymo_region_begin(const char *name);
void __wrap_kymo_region_begin(const char *name) {
    count_event(REGION);
    __real_kymo_region_begin(name);
}

/* This keeps its frame, whose name tells the counted allocations from those that libraries make. */
void *__real_malloc(size_t bytes);
void *__wrap_malloc(size_t bytes) {
    count_event(ALLOCATION);
    void *block = __real_malloc(bytes);
    settle_and_hold(NULL);
    return block;
}
