/* One thread, whose time outside its own code has a known place. */
#include <fcntl.h>
#include <sys/mman.h>

#include "../scenario.h"

enum { STEPS = 10, PAGE = 4096 };

FRAME static void compute(void) { burn(0.02); }
FRAME static void await_input(void) { nap(40); }

FRAME static void step(void) {
    compute();
    await_input();
}

static void sleeps(void) {
    for (int count = 0; count < STEPS; count++) step();
}

FRAME static char *touch(size_t bytes) {
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    madvise(pages, bytes, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < bytes; at += PAGE) ((volatile char *)pages)[at] = 1;
    return pages;
}

static void faults(void) {
    for (int count = 0; count < STEPS; count++) {
        compute();
        for_cpu_seconds(0.04) munmap(touch(4 << 20), 4 << 20);
    }
}

FRAME static void write_bytes(int file) {
    for (int count = 0; count < 1000; count++) CHECK(pwrite(file, "x", 1, count) == 1);
}

static void calls(void) {
    int file = open("bytes", O_WRONLY | O_CREAT, 0600);
    for (int count = 0; count < STEPS; count++) {
        compute();
        for_cpu_seconds(0.04) write_bytes(file);
    }
}

static void children(void) {
    for (int count = 0; count < 3; count++) in_child(for (int each = 0; each < 5; each++) compute());
    await_input();
}

static void killed(void) {
    sleeps();
    raise(SIGKILL);
}

int main(int argc, char **argv) {
    SCENARIO(sleeps);
    SCENARIO(faults);
    SCENARIO(calls);
    SCENARIO(children);
    SCENARIO(killed);
}
