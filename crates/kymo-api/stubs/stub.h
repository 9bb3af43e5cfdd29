/* What the objects of libkymo.a share: finding the preloaded library, and reading names. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

/* Another library, or the program, may define the same names. */
#define WEAK __attribute__((weak))

/* One more than the runtime keeps, so that it can tell that a name was cut. */
#define NAME_BYTES_READ 2049

/* Leaves no trace in errno or dlerror. */
static inline void *find(const char *symbol) {
    int saved = errno;
    void *function = dlsym(RTLD_DEFAULT, symbol);
    if (!function) {
        dlerror();
    }
    errno = saved;
    return function;
}

/* Defines NAME_target, a pointer that can always be called: to the runtime's function __NAME, or to one that does nothing.
 *
 * A constructor looks it up, since dlsym is not safe in a signal handler; a call from an earlier constructor does so
 * itself. dlsym may call the program's own instrumented malloc, so the pointer does nothing meanwhile. */
#define FORWARD(NAME, PARAMETERS, ARGUMENTS) \
    static void NAME##_first_call PARAMETERS; \
    static void NAME##_ignore PARAMETERS {} \
    static void(*volatile NAME##_target) PARAMETERS = NAME##_first_call; \
    __attribute__((constructor(101))) static void NAME##_look_up(void) { \
        if (NAME##_target == NAME##_first_call) { \
            NAME##_target = NAME##_ignore; \
            void *function = find("__" #NAME); \
            if (function) { \
                NAME##_target = (void(*) PARAMETERS)function; \
            } \
        } \
    } \
    static void NAME##_first_call PARAMETERS { \
        NAME##_look_up(); \
        NAME##_target ARGUMENTS; \
    }

static inline long c_length(const char *name) { return name ? (long)strnlen(name, NAME_BYTES_READ) : 0; }

/* Compilers pass the length in 32 bits or in 64. A bad name or length stays as it is, for the runtime to report. */
static inline int fortran_length(const char *name, int length) {
    while (name && length > 0 && name[length - 1] == ' ') {
        length--;
    }
    return length;
}
