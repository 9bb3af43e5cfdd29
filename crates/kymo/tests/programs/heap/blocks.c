/* Allocations whose totals are known. Each function is one site. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>

#include "../scenario.h"

enum { MANY = 50000, THREADS = 4 };
static void *blocks[THREADS][MANY];
static volatile size_t too_much = SIZE_MAX / 2;
static pthread_barrier_t all_threads;

static void *take(size_t bytes) { return malloc(bytes); }
static void *take_zeros(void) { return calloc(10, 30); }
static void *resize(void *block, size_t bytes) { return realloc(block, bytes); }
static void *resize_array(void *block, size_t count) { return reallocarray(block, count, 8); }
static void *copy_text(void) { return strdup("nine long"); }
static void *leak(void) { return malloc(3000000); }

static void take_aligned(void) {
    void *block = NULL;
    CHECK(posix_memalign(&block, 3, 1) == EINVAL && posix_memalign(&block, 256, 1) == 0);
    void *second = aligned_alloc(256, 256);
    void *third = memalign(256, 10);
    void *all[] = {block, second, third, valloc(100)};
    for (int index = 0; index < 4; index++) {
        CHECK((uintptr_t)all[index] % 256 == 0);
        free(all[index]);
    }
}

static void forms(void) {
    errno = EDOM;
    for (int round = 0; round < 5; round++) {
        void *first = take(100), *second = take(100);
        printf("%zu\n", malloc_usable_size(first));
        free(first);
        free(second);
    }
    errno = EDOM;
    free(take_zeros());
    free(copy_text());
    free(NULL);
    CHECK(errno == EDOM);
    void *block = resize(resize(resize(NULL, 1000), 5000), 2000);
    CHECK(take(too_much) == NULL && errno == ENOMEM && resize(block, too_much) == NULL);
    void *array = resize_array(resize_array(NULL, 10), 20);
    CHECK(resize_array(array, too_much) == NULL);
    free(array);
    take_aligned();
    CHECK(leak() != NULL);
}

static void *free_a_neighbours(void *number) {
    for (int index = 0; index < MANY; index++) blocks[(intptr_t)number][index] = take(24);
    pthread_barrier_wait(&all_threads);
    for (int index = 0; index < MANY; index++) free(blocks[((intptr_t)number + 1) % THREADS][index]);
    return NULL;
}

static void threads(void) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&all_threads, NULL, THREADS);
    for (intptr_t at = 0; at < THREADS; at++) CHECK(!pthread_create(&threads[at], NULL, free_a_neighbours, (void *)at));
    for (int at = 0; at < THREADS; at++) pthread_join(threads[at], NULL);
}

static void forks(void) {
    void *inherited = take(700);
    in_child(free(inherited); take(500));
    free(inherited);
}

static void killed(void) {
    leak();
    raise(SIGKILL);
}

static void pauses(void) {
    void (*pause)(void) = dlsym(RTLD_DEFAULT, "collector_pause");
    void (*resume)(void) = dlsym(RTLD_DEFAULT, "collector_resume");
    void *recorded = take(100);
    pause();
    free(recorded);
    void *unrecorded = take(1000);
    resume();
    free(resize(unrecorded, 1500));
}

static void execs_bare(void) {
    execve("/proc/self/exe", (char *[]){"blocks", "forks", NULL}, (char *[]){NULL});
    abort();
}

int main(int argc, char **argv) {
    SCENARIO(forms);
    SCENARIO(threads);
    SCENARIO(forks);
    SCENARIO(killed);
    SCENARIO(pauses);
    SCENARIO(execs_bare);
}
