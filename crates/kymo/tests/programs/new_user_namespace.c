/* The kernel grants a new user namespace only to a process with one thread. */
#define _GNU_SOURCE
#include <sched.h>

#include "burn.h"

FRAME void work(void) { burn(0.2); }

int main(void) {
    work();
    CHECK(unshare(CLONE_NEWUSER) == 0);
    work();
    puts("done");
}
