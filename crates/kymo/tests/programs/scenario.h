/* For programs that act out the scenario named by their first argument. */
#pragma once

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

#define SCENARIO(name) \
    if (argc > 1 && strcmp(argv[1], #name) == 0) name()

/* Passes wall time without using the processor. */
#define nap(milliseconds) \
    for (struct timespec left = {0, (milliseconds) * 1000000L}; nanosleep(&left, &left) != 0;)

#define in_child(work) \
    do { \
        int status; \
        pid_t child = fork(); \
        if (child == 0) { \
            work; \
            _exit(0); \
        } \
        CHECK(waitpid(child, &status, 0) == child && status == 0); \
    } while (0)
