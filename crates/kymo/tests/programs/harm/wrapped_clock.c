/* Wraps clock_gettime as libfaketime does, with a lock, and aborts where that would hang or is not the program's call. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../burn.h"

static int is_locked;

FRAME void work(void) { burn(0.3); }

int clock_gettime(clockid_t clock, struct timespec *now) {
    if (gettid() != getpid() || __atomic_exchange_n(&is_locked, 1, __ATOMIC_SEQ_CST)) abort();
    int result = syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME) now->tv_sec -= 1000000;
    for (unsigned turn = 0; turn < 100000; turn++) __asm__ volatile("" : "+r"(turn));
    __atomic_store_n(&is_locked, 0, __ATOMIC_SEQ_CST);
    return result;
}

int main(void) {
    work();
    puts("done");
}
