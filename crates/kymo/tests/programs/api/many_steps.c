/* many_steps STEPS: each step is a region with a recursive one inside, and ends with a mark. Later steps are longer.
   Prints the seconds in each region. */
#include <kymo.h>

#include "../burn.h"

static double work_for(double seconds) {
    double start = seconds_on(CLOCK_MONOTONIC), now;
    while ((now = seconds_on(CLOCK_MONOTONIC)) - start < seconds) {
    }
    return now - start;
}

static double refine(int levels, double seconds) {
    kymo_region_begin("refine");
    double spent = work_for(seconds) + (levels > 1 ? refine(levels - 1, seconds) : 0);
    kymo_region_end("refine");
    return spent;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    int steps = atoi(argv[1]);
    double step_s = 0, refine_s = 0;
    kymo_region_begin("run");
    for (int step = 0; step < steps; step++) {
        kymo_region_begin("step");
        step_s += work_for(20e-6);
        refine_s += refine(2, step < steps / 2 ? 10e-6 : 30e-6);
        kymo_region_end("step");
        if (step % 4 == 0) kymo_mark("stepped");
    }
    kymo_region_end("run");
    printf("{\"step\": %f, \"refine\": %f}\n", step_s, refine_s);
}
