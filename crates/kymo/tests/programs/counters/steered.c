/* Two threads that work and sleep by turns until there is a file `done`. A file `spawn` starts a child meanwhile. */
#include <kymo.h>
#include <pthread.h>

#include "../scenario.h"

static int exists(const char *path) { return access(path, F_OK) == 0; }

static void step(void) {
    kymo_counter_add(kymo_counter_new("steps", ""), 1);
    burn(0.005);
    CHECK(nanosleep(&(struct timespec){0, 30000000}, NULL) == 0);
}

static void *second_thread(void *unused) {
    while (!exists("done")) step();
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, second_thread, NULL) == 0);
    step();
    puts(argc > 1 ? "child" : "ready");
    fflush(stdout);
    while (!exists("done")) {
        if (unlink("spawn") == 0 && fork() == 0) execl(argv[0], argv[0], "child", NULL);
        step();
    }
    pthread_join(thread, NULL);
    while (wait(NULL) > 0) continue;
}
