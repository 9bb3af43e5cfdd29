/* Regions and marks, used well and badly. */
#include <dlfcn.h>
#include <errno.h>
#include <kymo.h>
#include <pthread.h>

#include "../scenario.h"

/* The Fortran entry point, which takes a length. */
void kymo_region_begin_(const char *name, long length);
void kymo_region_end_(const char *name, long length);

FRAME void inside(void) { burn(0.1); }
FRAME void outside(void) { burn(0.1); }

static void nested(void) {
    kymo_region_begin("outer");
    for (int step = 0; step < 3; step++) {
        char name[] = "inner";
        kymo_region_begin(name);
        memset(name, '?', strlen(name));
        nap(10);
        kymo_region_end("inner");
    }
    kymo_mark("done");
    kymo_region_end("outer");
}

static void sampled(void) {
    outside();
    kymo_region_begin("solve");
    inside();
    kymo_region_end("solve");
    outside();
}

static void *hundred_regions(void *unused) {
    for (int step = 0; step < 100; step++) {
        kymo_region_begin("work");
        kymo_region_end("work");
    }
    return unused;
}

static void threads(void) {
    pthread_t threads[4];
    for (int index = 0; index < 4; index++) CHECK(pthread_create(&threads[index], NULL, hundred_regions, NULL) == 0);
    for (int index = 0; index < 4; index++) CHECK(pthread_join(threads[index], NULL) == 0);
}

static void unbalanced(void) {
    for (int step = 0; step < 5; step++) {
        kymo_region_begin("crossing");
        kymo_region_begin("crossed");
        kymo_region_end("crossing");
        nap(2);
        kymo_region_end("crossed");

        kymo_region_begin("twice");
        kymo_region_end("twice");
        kymo_region_end("twice");
    }
    kymo_region_begin("forgotten");
    nap(10);
}

static void bad_names(void) {
    static char huge[1 << 20];
    memset(huge, 'x', sizeof huge - 1);
    const char *names[] = {NULL, "", huge, "caf\xe9", "=1+1", "\033[2J"};
    for (int index = 0; index < 6; index++) {
        errno = EDOM;
        kymo_region_begin(names[index]);
        kymo_mark(names[index]);
        kymo_region_end(names[index]);
        CHECK(errno == EDOM);
    }
    kymo_region_begin_("negative", -1);
    kymo_region_end_("negative", -1);
    kymo_region_begin_(NULL, 5);
    kymo_region_end_(NULL, 5);
}

int main(int argc, char **argv) {
    CHECK(dlerror() == NULL);
    SCENARIO(nested);
    SCENARIO(sampled);
    SCENARIO(threads);
    SCENARIO(unbalanced);
    SCENARIO(bad_names);
}
