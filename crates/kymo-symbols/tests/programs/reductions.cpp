// A reduction that is declared below one function, and used in two others.
#include "here.h"

struct Sum {
    const char *combining;
    const char *starting;
};

__attribute__((noinline)) void above() { here("above"); }

#pragma omp declare reduction(add : Sum : here(omp_out.combining)) \
    initializer(omp_priv = (here(omp_orig.starting), omp_orig))

void first() {
    Sum sum{"first_combines", "first_starts"};
#pragma omp parallel num_threads(1) reduction(add : sum)
    here("first");
}

void second() {
    Sum sum{"second_combines", "second_starts"};
#pragma omp parallel num_threads(1) reduction(add : sum)
    here("second");
}

int main() {
    above();
    first();
    second();
}
