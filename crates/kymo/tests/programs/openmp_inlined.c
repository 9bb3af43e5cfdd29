/* A region whose very first instruction belongs to an inlined function. */
static volatile long steps;

static inline __attribute__((always_inline)) void count(void) {
    for (long step = 0; step < 100000000; step++) steps = step;
}

int main(void) {
#pragma omp parallel num_threads(2)
    count();
}
