/* Regions, marks and timers. Build with `kymo config --cflags` and `kymo config --libs`.
 * Without kymo the timer still works and the rest does nothing. */

#ifndef KYMO_H
#define KYMO_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Regions nest, and end on the thread that began them. Names are copied, up to 2048 bytes. */
void kymo_region_begin(const char *name);
void kymo_region_end(const char *name);

/* Labels this moment, with the process's CPU time and memory. */
void kymo_mark(const char *label);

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
