/* timed_signal SIGNAL NANOSECONDS SECONDS: burns 0.05 s, sets a timer for the signal, and burns SECONDS more. */
#include <signal.h>

#include "wander.h"

FRAME void before_timer(void) { wander(0.05); }

int main(int argc, char **argv) {
    CHECK(argc == 4);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = atoi(argv[1])};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    before_timer();
    CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = atol(argv[2])}, NULL) == 0);
    wander(atof(argv[3]));
}
