/* Bodies that the compiler moves into functions of its own. */
#include "here.h"

__attribute__((noinline)) void relax(void) {
#pragma omp parallel num_threads(1)
    {
        here("parallel");
#pragma omp task
        here("task");
    }
}

int main(void) {
    relax();
#pragma omp parallel num_threads(1)
    here("main");
    return 0;
}
