/* Spends time in the kernel in three ways, between work of its own. */
#include <fcntl.h>
#include <sys/mman.h>

#include "planted.h"

enum { PAGE_BYTES = 4096, FRESH_BYTES = 8 << 20 };

static char buffer[32 << 20];

FRAME void compute(void) { work_for(0.005); }

FRAME void touch(volatile char *fresh) {
    for (long at = 0; at < FRESH_BYTES; at += PAGE_BYTES) fresh[at] = 1; /* faults */
}

FRAME void page_faults(void) {
    char *fresh = mmap(NULL, FRESH_BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(fresh, FRESH_BYTES, MADV_NOHUGEPAGE);
    touch(fresh);
    munmap(fresh, FRESH_BYTES);
}

FRAME void long_calls(int zeros) { CHECK(read(zeros, buffer, sizeof buffer) == sizeof buffer); }

FRAME void short_calls(int zeros) {
    for (int i = 0; i < 1000; i++) CHECK(read(zeros, buffer, 64 << 10) == 64 << 10);
}

int main(int argc, char **argv) {
    int zeros = open("/dev/zero", O_RDONLY), rounds = 0;
    double seconds[4] = {0};
    for (; thread_seconds() < atof(argv[argc - 1]); rounds++) {
        MEASURE(CLOCK_THREAD_CPUTIME_ID, seconds[0], compute());
        MEASURE(CLOCK_THREAD_CPUTIME_ID, seconds[1], page_faults());
        MEASURE(CLOCK_THREAD_CPUTIME_ID, seconds[2], long_calls(zeros));
        MEASURE(CLOCK_THREAD_CPUTIME_ID, seconds[3], short_calls(zeros));
    }
    const char *names[] = {"compute", "page_faults", "long_calls", "short_calls"};
    for (int part = 0; part < 4; part++) tell(names[part], seconds[part]);
    tell("faults", rounds * (FRESH_BYTES / PAGE_BYTES));
}
