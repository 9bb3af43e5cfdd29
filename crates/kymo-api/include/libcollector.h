/* kymo's form of gprofng's collector API for programs that link no library: each call is made only if a profiler is
 * loaded. That takes position-independent code; in a -no-pie program, use collectorAPI.h and `kymo config --libs`. */

#ifndef KYMO_LIBCOLLECTOR_H
#define KYMO_LIBCOLLECTOR_H

#include "collectorAPI.h"

#pragma weak collector_sample
#pragma weak collector_pause
#pragma weak collector_resume
#pragma weak collector_terminate_expt
#pragma weak collector_func_load
#pragma weak collector_func_unload

#define collector_sample(name) (collector_sample ? collector_sample(name) : (void)0)
#define collector_pause() (collector_pause ? collector_pause() : (void)0)
#define collector_resume() (collector_resume ? collector_resume() : (void)0)
#define collector_terminate_expt() (collector_terminate_expt ? collector_terminate_expt() : (void)0)
#define collector_func_load(name, alias, sourcename, vaddr, size, lntsize, lntable) \
    (collector_func_load ? collector_func_load(name, alias, sourcename, vaddr, size, lntsize, lntable) : (void)0)
#define collector_func_unload(vaddr) (collector_func_unload ? collector_func_unload(vaddr) : (void)0)

#endif
