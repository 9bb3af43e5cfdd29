/* Runs each kernel that an argument names for a quarter of a CPU second. A comment marks each loop that tests look for. */
#include <string.h>

#include "../burn.h"

enum { LENGTH = 2048 };
static double xs[LENGTH], ys[LENGTH];
static volatile double sink;

FRAME double dot(int n, const double *x, const double *y) {
    double sum = 0;
    for (int i = 0; i < n; i++) sum += x[i] * y[i]; // dot
    return sum;
}

FRAME void divide(int n, double *restrict y, const double *restrict x) {
    for (int i = 0; i < n; i++) y[i] = 1 / (x[i] + 2); // divide
}

FRAME double chain(int n, double x) {
    for (int i = 0; i < n; i++) x = x * 0.999 + 0.001; // chain
    return x;
}

/* Each load misses the first caches, and the next needs its result. */
FRAME unsigned chase(int n, const unsigned *next, unsigned at) {
    for (int i = 0; i < n; i++) at = next[at]; // chase
    return at;
}

static void run(const char *kernel) {
    enum { LINKS = 1 << 20 };
    static unsigned next[LINKS];
    unsigned at = 0;
    if (!strcmp(kernel, "chase"))
        for (unsigned i = 0; i < LINKS; i++) next[i] = (i * 1664525 + 1013904223) % LINKS;
    for_cpu_seconds(0.25) {
        for (int round = 0; round < 20; round++) {
            if (!strcmp(kernel, "dot")) sink = dot(LENGTH, xs, ys);
            if (!strcmp(kernel, "divide")) divide(LENGTH, ys, xs);
            if (!strcmp(kernel, "chain")) sink = chain(LENGTH, sink);
            if (!strcmp(kernel, "chase")) at = chase(LENGTH, next, at);
        }
    }
}

int main(int count, char **arguments) {
    for (int i = 1; i < count; i++) run(arguments[i]);
}
