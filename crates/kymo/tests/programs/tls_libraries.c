/* Loads ./plugin0.so to ./plugin99.so, each with thread-local data, while two threads check the heap. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "burn.h"

static atomic_bool all_loaded;

FRAME void *allocate(void *unused) {
    unsigned char *blocks[64] = {0};
    for (unsigned turn = 0; !all_loaded; turn++) {
        unsigned slot = turn % 64;
        if (blocks[slot]) CHECK(blocks[slot][0] == slot && blocks[slot][15] == slot);
        free(blocks[slot]);
        blocks[slot] = memset(malloc(16 + turn * 37 % 5000), slot, 16);
    }
    return unused;
}

int main(void) {
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) CHECK(pthread_create(&threads[i], NULL, allocate, NULL) == 0);
    for (int i = 0; i < 100; i++) {
        char path[32];
        snprintf(path, sizeof path, "./plugin%d.so", i);
        void *library = dlopen(path, RTLD_NOW);
        CHECK(library);
        int (*touch)(int) = dlsym(library, "plugin_touch");
        void (*run)(double) = dlsym(library, "plugin_run");
        CHECK(touch(i) == i);
        run(0.003);
    }
    all_loaded = 1;
    for (int i = 0; i < 2; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    puts("done");
}
