// The floor under any tracer: each hook reads the cycle counter and stores an event, which is soon overwritten.
#include <stdint.h>

struct event {
  uint64_t cycles;
  void *function;
};

// Not static, or the compiler would drop the stores.
struct event recent_events[256];
static _Thread_local uint8_t position __attribute__((tls_model("initial-exec")));

static inline uint64_t cycles(void) {
#ifdef __aarch64__
  uint64_t value;
  __asm__ volatile("mrs %0, cntvct_el0" : "=r"(value));
  return value;
#else
  return __builtin_ia32_rdtsc();
#endif
}

void __cyg_profile_func_enter(void *function, void *call_site) {
  recent_events[position++] = (struct event){cycles(), function};
}

void __cyg_profile_func_exit(void *function, void *call_site) {
  recent_events[position++] = (struct event){cycles(), function};
}
