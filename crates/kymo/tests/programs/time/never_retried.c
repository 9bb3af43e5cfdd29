/* Makes calls that do much in the kernel before they wait, and that a signal would cut short. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <sys/mman.h>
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

/* As liburing does, which no wrapper sees when it is linked statically. */
static long inline_call(long number, long a, long b, long c, long d) {
#ifdef __x86_64__
    register long fourth __asm__("r10") = d, fifth __asm__("r8") = 0, sixth __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x4 __asm__("x4") = 0, x5 __asm__("x5") = 0;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
#endif
}

/* Submits a read and a timeout, waits for both, and counts the calls that return before they are complete. */
static void unseen_ring(void) {
    static char buffer[1 << 20];
    struct io_uring_params parameters = {0};
    long ring = inline_call(SYS_io_uring_setup, 2, (long)&parameters, 0, 0), zeros = open("/dev/zero", O_RDONLY);
    if (ring < 0) return tell("early", 0), tell("calls", 0);
    unsigned *queues = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *requests = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    CHECK(queues != MAP_FAILED && requests != MAP_FAILED);
    struct __kernel_timespec moment = {.tv_nsec = 20000};
    requests[0] =
        (struct io_uring_sqe){.opcode = IORING_OP_READ, .fd = zeros, .addr = (long)buffer, .len = sizeof buffer};
    requests[1] = (struct io_uring_sqe){.opcode = IORING_OP_TIMEOUT, .addr = (long)&moment, .len = 1};
    queues[parameters.sq_off.array / 4 + 1] = 1;
    _Atomic unsigned *words = (_Atomic unsigned *)queues;
    _Atomic unsigned *submitted = words + parameters.sq_off.tail / 4, *completed = words + parameters.cq_off.tail / 4;
    int early = 0;
    for (double end_s = seconds_on(CLOCK_MONOTONIC) + 1; seconds_on(CLOCK_MONOTONIC) < end_s;) {
        *submitted += 2;
        CHECK(inline_call(SYS_io_uring_enter, ring, 2, 2, IORING_ENTER_GETEVENTS) == 2);
        early += *completed != *submitted;
        while (*completed != *submitted) inline_call(SYS_io_uring_enter, ring, 0, 2, IORING_ENTER_GETEVENTS);
        words[parameters.cq_off.head / 4] = *completed;
    }
    tell("early", early), tell("calls", *submitted / 2);
}

int main(int argc, char **argv) {
    SCENARIO(polls);
    SCENARIO(ring);
    SCENARIO(unseen_ring);
}
