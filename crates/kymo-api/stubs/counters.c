/* Counters and their capture, for C and Fortran. */

#include "stub.h"

#include "kymo.h"

/* The runtime's handles are small numbers. This one is none of them, and is not null either. */
#define NO_COUNTER ((kymo_counter *)-1)

/* The runtime fills it in. Each list ends in a NUL. */
struct lists {
    uint32_t period_us;
    char counters[1024];
    char backends[64];
};

FORWARD(kymo_counter_new, (const char *name, long name_length, const char *unit, long unit_length, kymo_counter **made),
        (name, name_length, unit, unit_length, made))
FORWARD(kymo_counter_add, (kymo_counter *counter, int64_t amount), (counter, amount))
FORWARD(kymo_counter_set, (kymo_counter *counter, double value), (counter, value))
FORWARD(kymo_capture_set,
        (uint32_t period_us, const char *counters, long counters_length, const char *backends, long backends_length,
         int *status),
        (period_us, counters, counters_length, backends, backends_length, status))
FORWARD(kymo_capture_get, (struct lists *lists), (lists))

WEAK kymo_counter *kymo_counter_new(const char *name, const char *unit) {
    kymo_counter *made = NO_COUNTER;
    kymo_counter_new_target(name, c_length(name), unit, c_length(unit), &made);
    return made;
}

WEAK kymo_counter *kymo_counter_new_(const char *name, const char *unit, int name_length, int unit_length) {
    kymo_counter *made = NO_COUNTER;
    kymo_counter_new_target(name, fortran_length(name, name_length), unit, fortran_length(unit, unit_length), &made);
    return made;
}

WEAK void kymo_counter_add(kymo_counter *counter, int64_t amount) { kymo_counter_add_target(counter, amount); }
WEAK void kymo_counter_add_int32(kymo_counter *counter, int32_t amount) { kymo_counter_add_target(counter, amount); }
WEAK void kymo_counter_set(kymo_counter *counter, double value) { kymo_counter_set_target(counter, value); }
WEAK void kymo_counter_set_float(kymo_counter *counter, float value) { kymo_counter_set_target(counter, value); }

WEAK int kymo_capture_set(uint32_t period_us, const char *counters, const char *backends) {
    int status = 0;
    kymo_capture_set_target(period_us, counters, c_length(counters), backends, c_length(backends), &status);
    return status;
}

WEAK int kymo_capture_set_(const int32_t *period_us, const char *counters, const char *backends, int counters_length,
                           int backends_length) {
    int status = *period_us < 0 ? -1 : 0;
    if (status == 0) {
        kymo_capture_set_target(*period_us, counters, fortran_length(counters, counters_length), backends,
                                fortran_length(backends, backends_length), &status);
    }
    return status;
}

/* C pads its lists with NULs, and needs room for one. Fortran pads with blanks. */
static int get(uint32_t *period_us, char *counters, size_t counters_size, char *backends, size_t backends_size,
               char padding) {
    struct lists lists = {0};
    kymo_capture_get_target(&lists);
    size_t counters_length = strlen(lists.counters), backends_length = strlen(lists.backends), nul = padding == '\0';
    if ((counters && counters_size < counters_length + nul) || (backends && backends_size < backends_length + nul)) {
        return -1;
    }
    if (period_us) {
        *period_us = lists.period_us;
    }
    if (counters) {
        memcpy(memset(counters, padding, counters_size), lists.counters, counters_length);
    }
    if (backends) {
        memcpy(memset(backends, padding, backends_size), lists.backends, backends_length);
    }
    return 0;
}

WEAK int kymo_capture_get(uint32_t *period_us, char *counters, size_t counters_size, char *backends,
                          size_t backends_size) {
    return get(period_us, counters, counters_size, backends, backends_size, '\0');
}

WEAK int kymo_capture_get_(uint32_t *period_us, char *counters, char *backends, int counters_size, int backends_size) {
    return get(period_us, counters, counters_size, backends, backends_size, ' ');
}
