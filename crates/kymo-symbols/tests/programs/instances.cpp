// Instances of one template, which have the same lines, and constructs that share a line.
#include "here.h"

template <class T> __attribute__((noinline)) void relax(const char *label) {
#pragma omp parallel num_threads(1)
    here(label);
}

template <class T> inline __attribute__((always_inline)) void inlined(const char *label) {
#pragma omp parallel num_threads(1)
    {
#pragma omp task
        here(label);
    }
}

template <class Body> struct Wrapped {
    Body body;
};

template <class Body> __attribute__((noinline)) void launch(Wrapped<Body> wrapped, const char *label) {
    wrapped.body();
    here(label);
}

template <class Body> void wrap(Body body, const char *label) { launch<Body>({body}, label); }

int main() {
    relax<float>("float");
    relax<double>("double");
    inlined<int>("int");
    inlined<long>("long");
    wrap([] { here("first"); }, "launch_first"), wrap([] { here("second"); }, "launch_second");
    auto in_lambda = [] {
#pragma omp parallel num_threads(1)
        here("lambda");
    };
    in_lambda();
}
