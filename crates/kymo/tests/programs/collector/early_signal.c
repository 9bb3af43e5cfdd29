/* An audit library: it signals each process before the loader has run any preloaded code. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

unsigned la_version(unsigned version) {
    if (getenv("KYMO_RECORD")) kill(getpid(), SIGUSR1);
    return version;
}
