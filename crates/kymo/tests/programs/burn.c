/* burn SECONDS: spends that much CPU time in `work`. */
#include "burn.h"

FRAME void work(double seconds) { burn(seconds); }

int main(int argc, char **argv) {
    CHECK(argc == 2);
    work(atof(argv[1]));
    puts("done");
}
