/* two_phases SECONDS SECONDS: burns, prints its pid, waits for a file named `go`, and burns again. */
#include <unistd.h>

#include "wander.h"

FRAME void first_phase(double seconds) { wander(seconds); }
FRAME void second_phase(double seconds) { wander(seconds); }

int main(int argc, char **argv) {
    CHECK(argc == 3);
    first_phase(atof(argv[1]));
    printf("%d waits\n", getpid());
    fflush(stdout);
    while (access("go", F_OK) != 0) usleep(2000);
    second_phase(atof(argv[2]));
    puts("done");
}
