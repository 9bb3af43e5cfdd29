/* Forty time steps without MPI, in the manner that the first argument names. */
#include <kymo.h>

#include "../scenario.h"

enum { STEPS = 40 };

FRAME static void relax(double seconds) { burn(seconds); }

/* Two parallel regions a step, one of them in a loop of stages. */
static void regions(void) {
    for (int step = 0; step < STEPS; step++) {
        for (int stage = 0; stage < 3; stage++) {
#pragma omp parallel num_threads(2)
            relax(0.0005);
        }
#pragma omp parallel num_threads(2)
        relax(0.001);
    }
}

/* One parallel region around the whole loop. */
static void barriers(void) {
#pragma omp parallel num_threads(2)
    for (int step = 0; step < STEPS; step++) {
        relax(0.003);
#pragma omp barrier
    }
}

/* A user region is the step, though the ten sweeps in it would pass for steps. */
static void annotated(void) {
    for (int step = 0; step < STEPS; step++) {
        kymo_region_begin("advance\033[2J");
        for (int sweep = 0; sweep < 10; sweep++) {
#pragma omp parallel num_threads(2)
            relax(0.0002);
        }
        kymo_region_end("advance\033[2J");
    }
}

FRAME static void advance(void) {
    for (int block = 0; block < 10; block++) relax(0.0003);
}

/* Only hooks can show these steps. */
static void plain(void) {
    for (int step = 0; step < STEPS; step++) advance();
}

int main(int argc, char **argv) {
    relax(0.01);
    SCENARIO(regions);
    SCENARIO(barriers);
    SCENARIO(annotated);
    SCENARIO(plain);
}
