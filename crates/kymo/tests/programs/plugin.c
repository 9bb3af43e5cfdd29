/* A library to load at run time. -DWORK names its hot function. */
#include <string.h>

#include "burn.h"

static __thread char scratch[2048];

static FRAME void WORK(double seconds) { burn(seconds); }

FRAME void plugin_run(double seconds) { WORK(seconds); }

int plugin_touch(int value) {
    memset(scratch, value, sizeof scratch);
    return scratch[value];
}
