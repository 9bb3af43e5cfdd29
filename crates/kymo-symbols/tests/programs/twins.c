/* Functions with identical code, for a compiler or a linker to fold. Each prints the label that it is given. */
#include "here.h"

#define APART __attribute__((noinline))
#define TEN(call) call, call, call, call, call, call, call, call, call, call

static APART void update_x(const char *label) { here(label); }
static APART void update_y(const char *label) { here(label); }

/* These must keep addresses of their own, and are too long for GCC to copy. */
void sweep_up(const char *label) { TEN(TEN(here(label))); }
void sweep_down(const char *label) { TEN(TEN(here(label))); }

/* One function under the spellings that Fortran's compilers use, and a second name that is given on purpose. */
APART void solve(const char *label) {
    here(label);
    here(label);
}
void solve_(const char *) __attribute__((alias("solve")));
void SOLVE(const char *) __attribute__((alias("solve")));
void old_solver(const char *) __attribute__((weak, alias("solve")));

int main(int argc, char **argv) {
    (void)argv;
    update_x(argc ? "x" : "");
    update_y(argc ? "y" : "");
    void (*volatile sweeps[])(const char *) = {sweep_up, sweep_down};
    sweeps[0]("up");
    sweeps[1]("down");
    solve("solve");
    return 0;
}
