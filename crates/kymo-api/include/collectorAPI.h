/* kymo's declarations of gprofng's collector API. Link with `kymo config --libs`.
 * Without a profiler the calls do nothing. */

#ifndef KYMO_COLLECTORAPI_H
#define KYMO_COLLECTORAPI_H

#ifdef __cplusplus
extern "C" {
#endif

/* The code from `offset` bytes into a function belongs to source line `lineno`. */
typedef struct Lineno {
    unsigned int offset;
    unsigned int lineno;
} Lineno;

/* A labelled snapshot of the process's resources: a row of the `marks` table. */
void collector_sample(const char *name);

/* One switch for the whole process, which does not nest. */
void collector_pause(void);
void collector_resume(void);

/* Ends the recording for good. The program goes on. */
void collector_terminate_expt(void);

/* Names generated code. `alias` is ignored; `name`, `sourcename` and `lntable` may be null. */
void collector_func_load(const char *name, const char *alias, const char *sourcename, void *vaddr, int size,
                         int lntsize, Lineno *lntable);
void collector_func_unload(void *vaddr);

#ifdef __cplusplus
}
#endif

#endif
