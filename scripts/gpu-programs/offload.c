/* For check-gpu, with OpenACC or OpenMP: each step uploads an array, runs a kernel on it, and downloads it. */
#include <kymo.h>
#include <stdio.h>

enum { N = 1000000, STEPS = 20 };
static float x[N];

static void step(void) {
#ifdef _OPENACC
#pragma acc parallel loop copy(x)
#else
#pragma omp target teams distribute parallel for map(tofrom : x)
#endif
    for (int i = 0; i < N; i++) x[i] += 1;
}

int main(void) {
    kymo_mark("start");
    for (int turn = 0; turn < STEPS; turn++) step();
    kymo_mark("end");
    printf("%g\n", x[N - 1]);
}
