/* Compiled once with each -DREAL, and once without for main. */
#ifdef REAL
#include "../burn.h"

static FRAME void kernel(void) { burn(sizeof(REAL) * 0.01); }

FRAME void ENTRY(void) { kernel(); }
#else
void in_single(void), in_double(void);

int main(void) { in_single(), in_double(); }
#endif
