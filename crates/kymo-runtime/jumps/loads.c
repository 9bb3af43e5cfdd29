/* Tells the runtime of each library that is loaded from now on, before that library's constructors run.
 *
 * The C library's start-up code in every library calls the profilers' hook below, if any library defines it. The runtime
 * opens this one only once it has started CUPTI, so no other program sees the name. */

extern void __kymo_library_loaded(const void *code) __attribute__((weak));

void __gmon_start__(void) {
  if (__kymo_library_loaded)
    __kymo_library_loaded(__builtin_return_address(0));
}
