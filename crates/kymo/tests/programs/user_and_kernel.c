/* Spends 1.5 s in its own code, then 0.5 s in the kernel, and sleeps for 0.2 s. */
#include <fcntl.h>
#include <unistd.h>

#include "burn.h"

FRAME void in_user_code(void) { burn(1.5); }

FRAME void in_kernel(void) {
    static char buffer[1 << 20];
    int zeros = open("/dev/zero", O_RDONLY);
    for_cpu_seconds(0.5) CHECK(read(zeros, buffer, sizeof buffer) > 0);
}

int main(void) {
    in_user_code();
    in_kernel();
    usleep(200000);
}
