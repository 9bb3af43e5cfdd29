/* Counts an MPI program's calls, in any language binding. CALLS is `COUNT(symbol)` for each function that it uses. */
#include "expected_counts.h"

#define WORDS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l

/* A thread's first calls each follow a round, so that every source is busy while messages are in flight. */
static void before_call(void) {
    static __thread int rounds_left = 100;
    if (rounds_left > 0 && rounds_left--) make_round();
    count_event(MPI_CALL);
}

#define COUNT(symbol) \
    int __real_##symbol(WORDS); \
    int __wrap_##symbol(WORDS) { \
        before_call(); \
        return __real_##symbol(a, b, c, d, e, f, g, h, i, j, k, l); \
    }

CALLS
