/* Calls tick() every 10 ms for as many seconds as its argument says. */
#include "../scenario.h"

FRAME void tick(void) { nap(10); }

int main(int argc, char **argv) {
    CHECK(argc == 2);
    for (double end = seconds_on(CLOCK_MONOTONIC) + atof(argv[1]); seconds_on(CLOCK_MONOTONIC) < end;) tick();
}
