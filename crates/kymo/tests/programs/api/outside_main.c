/* Calls the API before any constructor, from constructors and from destructors. It builds as a library too. */
#include <collectorAPI.h>
#include <kymo.h>

static void region(const char *name) {
    kymo_region_begin(name);
    collector_sample(name);
    kymo_region_end(name);
}

__attribute__((constructor(101))) static void construct(void) { region("constructor"); }
__attribute__((destructor(101))) static void destruct(void) { region("destructor"); }

#ifndef LIBRARY
static void before_constructors(void) { region("preinit"); }
__attribute__((section(".preinit_array"), used)) static void (*preinit)(void) = before_constructors;

int main(void) { return kymo_timer_get_usec() == 0; }
#endif
