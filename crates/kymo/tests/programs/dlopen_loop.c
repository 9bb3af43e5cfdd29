/* dlopen_loop LIBRARY LIBRARY: two threads each load and unload one, over and over. */
#include <dlfcn.h>
#include <pthread.h>

#include "burn.h"

FRAME void *load_and_unload(void *path) {
    while (thread_seconds() < 0.4) {
        void *library = dlopen(path, RTLD_NOW);
        CHECK(library);
        int (*touch)(int) = dlsym(library, "plugin_touch");
        CHECK(touch(3) == 3);
        CHECK(dlclose(library) == 0);
    }
    return NULL;
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) CHECK(pthread_create(&threads[i], NULL, load_and_unload, argv[i + 1]) == 0);
    for (int i = 0; i < 2; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    puts("done");
}
