/* Functions that have a clone for each kind of processor. The address of one is that of a stub in the PLT. */
#include "here.h"

#define CLONED __attribute__((target_clones("avx2", "default")))

CLONED void flux(void) { here("flux"); }
static CLONED void pressure(void) { here("pressure"); }

int main(void) {
    flux();
    pressure();
    return 0;
}
