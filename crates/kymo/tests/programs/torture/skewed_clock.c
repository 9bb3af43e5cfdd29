/* Linked into a program, gives it and kymo the clocks of a badly kept cluster. Each rank's are minutes from the next
   rank's, and its thread seems to move every 200 us between two cores whose counters are 50 us apart. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { HOSTS_APART_S = 100, STAY_NS = 200000, CORES_APART_NS = 50000, SECOND_NS = 1000000000 };

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = syscall(SYS_clock_gettime, clock, now);
    if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_RAW) return result;
    /* kymo reads the clock before there is an environment, and the host's name ends in the rank. */
    char host[64] = "";
    gethostname(host, sizeof host);
    long nanoseconds = now->tv_nsec + now->tv_nsec / STAY_NS % 2 * CORES_APART_NS;
    now->tv_sec += nanoseconds / SECOND_NS + HOSTS_APART_S * atoi(host + sizeof "host" - 1);
    now->tv_nsec = nanoseconds % SECOND_NS;
    return result;
}
