/* Calls that are inlined two deep. Each line that calls here() prints its own address. */
#include "here.h"

static inline __attribute__((always_inline)) void inner(void) {
    here("inner");
}

static inline __attribute__((always_inline)) void middle(void) {
    inner();
}

/* The underscore is part of the name: this is not Fortran. */
__attribute__((noinline)) void outer_(void) {
    middle();
    here("outer");
}

int main(void) {
    outer_();
    here("main");
    return 0;
}
