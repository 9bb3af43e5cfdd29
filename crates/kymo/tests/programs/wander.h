/* Burns under deep stacks that seldom repeat, so that a short run records many bytes. */
#pragma once

#include "burn.h"

static FRAME void descend(int depth) {
    if (depth == 0) {
        spin();
    } else if (rand() % 2) {
        descend(depth - 1);
        __asm__ volatile("nop");
    } else {
        descend(depth - 1);
        __asm__ volatile("nop; nop");
    }
}

static FRAME void wander(double seconds) {
    for_cpu_seconds(seconds) descend(400);
}
