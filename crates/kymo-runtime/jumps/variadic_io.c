/* The printf and scanf families, as calls of the forms that take a list, which Rust can wrap. <stdio.h> is left out,
 * since it renames some of these. */
#include <stdarg.h>

#define WITH_LIST(name, takes_list, arguments, ...) \
    int takes_list(__VA_ARGS__, va_list); \
    int name(__VA_ARGS__, ...) { \
        va_list list; \
        va_start(list, format); \
        int result = takes_list arguments; \
        va_end(list); \
        return result; \
    }

WITH_LIST(printf, vprintf, (format, list), const char *format)
WITH_LIST(fprintf, vfprintf, (stream, format, list), void *stream, const char *format)
WITH_LIST(dprintf, vdprintf, (file, format, list), int file, const char *format)
WITH_LIST(__printf_chk, __vprintf_chk, (level, format, list), int level, const char *format)
WITH_LIST(__fprintf_chk, __vfprintf_chk, (stream, level, format, list), void *stream, int level, const char *format)
WITH_LIST(__dprintf_chk, __vdprintf_chk, (file, level, format, list), int file, int level, const char *format)

WITH_LIST(scanf, vscanf, (format, list), const char *format)
WITH_LIST(fscanf, vfscanf, (stream, format, list), void *stream, const char *format)
WITH_LIST(__isoc99_scanf, __isoc99_vscanf, (format, list), const char *format)
WITH_LIST(__isoc99_fscanf, __isoc99_vfscanf, (stream, format, list), void *stream, const char *format)
WITH_LIST(__isoc23_scanf, __isoc23_vscanf, (format, list), const char *format)
WITH_LIST(__isoc23_fscanf, __isoc23_vfscanf, (stream, format, list), void *stream, const char *format)

void __kymo_prepare_io(void);

__attribute__((constructor)) static void prepare(void) { __kymo_prepare_io(); }
