/* Calls Flang's hooks as its runtime would, and as it should not. */
#include "../scenario.h"
#include "hooks.h"

static void transfers(void) {
    if (__fort_prof_init()) {
        for (int step = 0; step < 3; step++) {
            __fort_prof_send(1, 100);
            nap(5);
            __fort_prof_send_done(1);
        }
        __fort_prof_recv(2, 5000000000L);
        nap(5);
        __fort_prof_recv_done(2);
        __fort_prof_copy(64);
        nap(5);
        __fort_prof_copy_done();

        __fort_prof_asend(3, 30, 7);
        __fort_prof_asend_done(3);
        __fort_prof_arecv(4, 40, 8);
        __fort_prof_arecv_done(4);
        for (int request = 8; request >= 7; request--) {
            __fort_prof_await(request);
            nap(5);
            __fort_prof_await_done(request);
        }
    }
    __fort_prof_term();
}

static void hot_lines(void) {
    __fort_prof_function_entry(1, 9, 0, "sweep", "hot.f90", 5, 7);
    for (int step = 0; step < 1000000; step++) __fort_prof_line_entry(2 + step % 2);
    __fort_prof_function_exit();
}

static void bad_calls(void) {
    __fort_prof_term();
    __fort_prof_function_exit();
    __fort_prof_line_entry(3);
    __fort_prof_send_done(9);
    __fort_prof_copy_done();
    __fort_prof_await_done(9);
    __fort_prof_send(1, -8);
    __fort_prof_send_done(1);
    __fort_prof_function_entry(-1, -1, -1, "negative", "negative", -8, -8);
    __fort_prof_function_exit();
    __fort_prof_function_entry(1, 1, 0, NULL, NULL, 4, 4);
    __fort_prof_function_exit();
    __fort_prof_function_entry(1, 1, 0, "sound", "a.f90", 5, 5);
    __fort_prof_function_exit();
}

int main(int argc, char **argv) {
    SCENARIO(transfers);
    SCENARIO(hot_lines);
    SCENARIO(bad_calls);
}
