/* A loop that only the setting of errno keeps scalar. */
#include <math.h>

#include "../burn.h"

enum { LENGTH = 2048 };
double xs[LENGTH], ys[LENGTH];

FRAME void roots(double *restrict y, const double *restrict x) {
    for (int i = 0; i < LENGTH; i++) y[i] = 1 / sqrt(x[i] + 2); // roots
}

int main(void) {
    for_cpu_seconds(0.25) {
        for (int round = 0; round < 20; round++) roots(ys, xs);
    }
}
