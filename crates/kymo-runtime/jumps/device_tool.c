/* The library that ACC_PROFLIB and CUDA_INJECTION64_PATH name. The preloaded runtime must not have these two names
 * itself, since it would hide those of the program's own tools. Without the runtime, this does nothing. */

typedef void registration(int event, void (*callback)(void *, void *, void *), int mode);

extern void __kymo_openacc_register(registration *) __attribute__((weak));
extern void __kymo_cupti_start(void) __attribute__((weak));

void acc_register_library(registration *add, registration *remove, void *look_up) {
  (void)remove;
  (void)look_up;
  if (__kymo_openacc_register)
    __kymo_openacc_register(add);
}

/* The CUDA driver calls this from cuInit, and takes 1 for success. */
int InitializeInjection(void) {
  if (__kymo_cupti_start)
    __kymo_cupti_start();
  return 1;
}
