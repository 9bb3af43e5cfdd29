/* A user's OpenACC tool. */
#include <acc_prof.h>
#include <stdio.h>

static void announce(acc_prof_info *profile, acc_event_info *detail, acc_api_info *api) { puts("a construct"); }

void acc_register_library(acc_prof_reg add, acc_prof_reg remove, acc_prof_lookup_func look_up) {
    add(acc_ev_compute_construct_start, announce, acc_reg);
}
