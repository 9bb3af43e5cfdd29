// Parallel loops that share their lines of source.
#include "../burn.h"

template <class Body> FRAME void forall(Body body) {
#pragma omp parallel num_threads(2)
    body();
}

#define TWO_SWEEPS(first, second) \
    _Pragma("omp parallel num_threads(2)") { first; } \
    _Pragma("omp parallel num_threads(2)") { second; }

static volatile int sink;

FRAME void sweeps() { TWO_SWEEPS(sink = 1, sink = 2) }

// One construct, however often the compiler copies its fork.
FRAME void unrolled() {
#pragma GCC unroll 3
    for (int step = 0; step < 3; step++) {
#pragma omp parallel num_threads(2)
        sink = 3;
    }
}

int main() {
    forall([] { sink = 4; });
    forall([] { sink = 5; });
    sweeps();
    unrolled();
    return 0;
}
