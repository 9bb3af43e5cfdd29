/* Makes the expected counts and the experiment disagree, to show that the audit notices. */
#include <mpi.h>

#include "../scenario.h"
#include "expected_counts.h"

void __real_kymo_region_begin(const char *name);

static void lose_a_round(void) {
    MPI_Pcontrol(0);
    make_round();
    MPI_Pcontrol(1);
}

static void invent_a_region(void) { __real_kymo_region_begin("never counted"); }

int main(int argc, char **argv) {
    SCENARIO(lose_a_round);
    SCENARIO(invent_a_region);
}
