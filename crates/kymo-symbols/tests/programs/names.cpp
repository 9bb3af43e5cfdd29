// C++ functions whose debug information does and does not carry a mangled name.
#include "here.h"

#define INLINED inline __attribute__((always_inline))

namespace physics {

template <typename T> struct Grid {
    INLINED void operator()(int) const { here("operator"); }
    __attribute__((noinline)) T sum(int cells) const {
        (*this)(cells);
        return T(cells);
    }
};

namespace {
INLINED void hidden(int) { here("hidden"); }
} // namespace

static INLINED void local(double) { here("local"); }

__attribute__((noinline)) void step(int count) {
    hidden(count);
    local(count);
    auto visit = [](int) __attribute__((always_inline)) { here("lambda"); };
    visit(count);
#pragma omp parallel num_threads(1)
    here("parallel");
}

} // namespace physics

int main(int argc, char **) {
    physics::step(argc);
    return physics::Grid<double>().sum(argc) < 0;
}
