/* What loading/host.c loads. -DWORK names its hot function, which only the file's own symbol table has. */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <string.h>

#include "../burn.h"

static FRAME void WORK(void) { burn(0.06); }

FRAME void plugin_run(void) { WORK(); }

#ifdef SLOW_TO_LOAD
/* The loader calls this as it relocates the library, before any start-up code. */
static void (*choose_slowly(void))(void) {
    for (volatile long turn = 0; turn < 100000000; turn++) continue;
    return plugin_run;
}

static void chosen(void) __attribute__((ifunc("choose_slowly")));
void (*plugin_chosen)(void) = chosen;
#endif

static FRAME void *worker(void *unused) {
    WORK();
    pthread_exit(unused);
}

FRAME void plugin_threads(void) {
    for (int left = 2; left > 0; left--) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, worker, NULL) == 0 && pthread_join(thread, NULL) == 0);
    }
}

/* A new key has no value yet. */
void plugin_keys(void) {
    pthread_key_t key;
    CHECK(pthread_key_create(&key, NULL) == 0 && pthread_getspecific(key) == NULL);
}

void plugin_opens_another(void) {
    void (*threads)(void) = dlsym(dlopen("./other.so", RTLD_NOW), "plugin_threads");
    CHECK(threads);
    threads();
}

void *volatile kept;

FRAME void plugin_leak(void) { kept = malloc(5000000); }

/* After plugin_leak. Other allocators have no mallinfo2. */
void plugin_uses_the_c_librarys_heap(void) { CHECK(mallinfo2().hblkhd >= 5000000); }

/* The C library allocates this block, and a pointer among the library's data frees it. */
FRAME void plugin_copy(void) {
    static void (*volatile release)(void *) = free;
    release(strdup("nine byte"));
}

FRAME void plugin_release(void *block) { free(block); }
