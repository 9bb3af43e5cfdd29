/* main calls solve, which calls kernel. Their frames are too large to be crossed by a guess. */
#include "burn.h"

FRAME void kernel(volatile char *input) {
    volatile char local[900];
    local[0] = *input;
    burn(0.06);
}

FRAME void solve(void) {
    volatile char local[500] = {1};
    kernel(local);
}

/* With --gc-sections, the linker leaves its unwind entry behind. */
FRAME void never_called(void) { burn(1); }

FRAME int main(void) {
    solve();
    return 0;
}
