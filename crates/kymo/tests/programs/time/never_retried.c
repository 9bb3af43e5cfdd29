/* Makes calls that do much in the kernel before they wait, and that a signal would cut short. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <sys/syscall.h>

#include "planted.h"

enum { WATCHED = 900 };

static void polls(void) {
    static struct pollfd watched[WATCHED];
    static char buffer[16 << 20];
    int ends[2], zeros = open("/dev/zero", O_RDONLY);
    CHECK(pipe(ends) == 0);
    for (int i = 0; i < WATCHED; i++) watched[i] = (struct pollfd){.fd = ends[0], .events = POLLIN};
    while (thread_seconds() < 0.5) {
        for (int i = 0; i < 20; i++) CHECK(ppoll(watched, WATCHED, &(struct timespec){.tv_nsec = 1000}, NULL) == 0);
        CHECK(read(zeros, buffer, sizeof buffer) == sizeof buffer);
    }
}

/* Waits for a completion that never comes. */
static void ring(void) {
    struct io_uring_params parameters = {0};
    long ring = syscall(SYS_io_uring_setup, 8, &parameters);
    if (ring < 0) return (void)puts("refused");
    struct __kernel_timespec moment = {.tv_nsec = 1};
    struct io_uring_getevents_arg limit = {.ts = (unsigned long)&moment};
    while (thread_seconds() < 0.5) {
        unsigned flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG;
        CHECK(syscall(SYS_io_uring_enter, ring, 0, 1, flags, &limit, sizeof limit) == -1 && errno == ETIME);
    }
}

int main(int argc, char **argv) {
    SCENARIO(polls);
    SCENARIO(ring);
}
