/* Burns 0.3 s on one line of an inlined function. */
#include "burn.h"

static inline __attribute__((always_inline)) void inner(void) {
    burn(0.3); /* the hot line */
}

static FRAME void outer(void) { inner(); }

int main(void) { outer(); }
