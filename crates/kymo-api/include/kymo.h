/* Regions, marks, counters and timers. Build with `kymo config --cflags` and `kymo config --libs`.
 * Without kymo the timer still works and the rest does nothing. */

#ifndef KYMO_H
#define KYMO_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Regions nest, and end on the thread that began them. Names are copied, up to 2048 bytes. */
void kymo_region_begin(const char *name);
void kymo_region_end(const char *name);

/* Labels this moment, with the process's CPU time and memory. */
void kymo_mark(const char *label);

/* A number that is captured each period, once the `user` backend is active. The same name gives the same counter, which
 * is never null and never freed. Any thread may update it. It is a running total until it is set, and then a level. */
typedef struct kymo_counter kymo_counter;
kymo_counter *kymo_counter_new(const char *name, const char *unit);
void kymo_counter_add(kymo_counter *counter, int64_t amount);
void kymo_counter_set(kymo_counter *counter, double value);

/* Replace or read, as one, what is captured. Names are comma-separated. No counters means all of the backends', and no
 * backends those of the counters. The period is 1000 or more, or 0 to stop. 0 on success; on failure nothing changes.
 * Getting fails if a list does not fit; 1024 and 64 bytes are enough. Pass null for what is not wanted. */
int kymo_capture_set(uint32_t period_us, const char *counters, const char *backends);
int kymo_capture_get(uint32_t *period_us, char *counters, size_t counters_size, char *backends, size_t backends_size);

/* Both count from an arbitrary origin. */
uint64_t kymo_timer_get_cycles(void);
uint64_t kymo_timer_get_usec(void);

/* Cycles a second. A hardware counter is measured, so this waits until 50 ms after the timer's first use. */
uint64_t kymo_timer_get_freq(void);

/* NATIVE: the timer component counts in that unit itself. SUPPORTED: the call gives real values. */
#define KYMO_TIMER_CYCLE_NATIVE 1u
#define KYMO_TIMER_CYCLE_SUPPORTED 2u
#define KYMO_TIMER_USEC_NATIVE 4u
#define KYMO_TIMER_USEC_SUPPORTED 8u
unsigned kymo_timer_flags(void);

#ifdef __cplusplus
}

/* The header may have been included inside extern "C". */
extern "C++" {

#include <string>

/* Under -finstrument-functions, a region begun in a constructor would outlive that call. */
#ifdef __GNUC__
#define KYMO_TRANSPARENT __attribute__((always_inline, no_instrument_function))
#else
#define KYMO_TRANSPARENT
#endif

namespace kymo {

/* A region that ends with its scope: `kymo::Region solve("solve");` */
class Region {
public:
    /* The name must outlive the region. */
    KYMO_TRANSPARENT explicit Region(const char *name) : name_(name) { kymo_region_begin(name_); }
    /* The name is copied. */
    KYMO_TRANSPARENT explicit Region(const std::string &name) : copy_(name), name_(copy_.c_str()) {
        kymo_region_begin(name_);
    }
    KYMO_TRANSPARENT ~Region() { kymo_region_end(name_); }

private:
    Region(const Region &);
    Region &operator=(const Region &);

    std::string copy_;
    const char *name_;
};

} /* namespace kymo */
}

#undef KYMO_TRANSPARENT
#endif

#endif
