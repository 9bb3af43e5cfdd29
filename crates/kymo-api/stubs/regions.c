/* Regions and marks, for C and Fortran. */

#include "stub.h"

#include "kymo.h"

#define TAKES_NAME(NAME) \
    FORWARD(NAME, (const char *name, long length), (name, length)) \
    WEAK void NAME(const char *name) { NAME##_target(name, c_length(name)); } \
    WEAK void NAME##_(const char *name, int length) { NAME##_target(name, fortran_length(name, length)); }

TAKES_NAME(kymo_region_begin)
TAKES_NAME(kymo_region_end)
TAKES_NAME(kymo_mark)
