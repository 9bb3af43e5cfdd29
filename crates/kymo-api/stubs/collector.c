/* gprofng's collector API, for C and Fortran. gprofng's own collector answers to the same names as kymo's. */

#include "stub.h"

#include "collectorAPI.h"

#define FOR_C(NAME, PARAMETERS, ARGUMENTS) \
    FORWARD(NAME, PARAMETERS, ARGUMENTS) \
    WEAK void NAME PARAMETERS { NAME##_target ARGUMENTS; }

FOR_C(collector_sample, (const char *name), (name))
FOR_C(collector_pause, (void), ())
FOR_C(collector_resume, (void), ())
FOR_C(collector_terminate_expt, (void), ())
FOR_C(collector_func_load,
      (const char *name, const char *alias, const char *source, void *address, int size, int lines, Lineno *table),
      (name, alias, source, address, size, lines, table))
FOR_C(collector_func_unload, (void *address), (address))

WEAK void collector_pause_(void) { collector_pause_target(); }
WEAK void collector_resume_(void) { collector_resume_target(); }
WEAK void collector_terminate_expt_(void) { collector_terminate_expt_target(); }

WEAK void collector_sample_(const char *name, int length) {
    if (!name || length < 0) {
        collector_sample_target(NULL);
        return;
    }
    length = fortran_length(name, length);
    length = length < NAME_BYTES_READ ? length : NAME_BYTES_READ;
    char label[length + 1];
    memcpy(label, name, length);
    label[length] = '\0';
    collector_sample_target(label);
}
