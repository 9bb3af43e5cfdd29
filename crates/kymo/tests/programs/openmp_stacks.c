/* Threads that burn CPU time in regions reached by several paths, and one that spins meanwhile. */
#include <omp.h>

#include "burn.h"

static volatile int after_call;

FRAME void work(void) { burn(0.1); }
FRAME void inner_work(void) { burn(0.05); }
FRAME void serial_work(void) { burn(0.3); }

FRAME void region(void) {
#pragma omp parallel num_threads(2)
    {
        work();
        after_call = 1;
    }
    after_call = 2;
}

FRAME void first(void) {
    region();
    after_call = 3;
}

FRAME void second(void) {
    region();
    after_call = 4;
}

FRAME void inner(void) {
#pragma omp parallel num_threads(2)
    {
        inner_work();
        after_call = 5;
    }
    after_call = 6;
}

int main(void) {
    first();
    second();
    serial_work();
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
    {
        inner();
        after_call = 7;
    }
}
