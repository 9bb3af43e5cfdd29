/* Checks the timer against the system's clock, and prints its flags. */
#include <kymo.h>

#include "../scenario.h"

static void check(uint64_t (*read)(void), double hertz) {
    double before_start = seconds_on(CLOCK_MONOTONIC);
    uint64_t start = read();
    double after_start = seconds_on(CLOCK_MONOTONIC);
    nap(100);
    double before_end = seconds_on(CLOCK_MONOTONIC);
    double seconds = (read() - start) / hertz;
    CHECK(seconds > 0.999 * (before_end - after_start));
    CHECK(seconds < 1.001 * (seconds_on(CLOCK_MONOTONIC) - before_start));
}

int main(void) {
    uint64_t hertz = kymo_timer_get_freq();
    check(kymo_timer_get_cycles, hertz);
    check(kymo_timer_get_usec, 1e6);
    CHECK(kymo_timer_get_freq() == hertz);
    unsigned flags = kymo_timer_flags();
    printf("cycles %ssupported%s; microseconds %ssupported%s", flags & KYMO_TIMER_CYCLE_SUPPORTED ? "" : "un",
           flags & KYMO_TIMER_CYCLE_NATIVE ? ", native" : "", flags & KYMO_TIMER_USEC_SUPPORTED ? "" : "un",
           flags & KYMO_TIMER_USEC_NATIVE ? ", native" : "");
}
