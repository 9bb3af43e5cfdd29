/* The program's own count of its events, in the mapped file `expected-counts`, which all of a run's processes share. */
#pragma once

enum kind { FUNCTION_CALL, REGION, MPI_CALL, ALLOCATION, IO_CALL, OPENMP_REGION, KINDS };

/* Comes just before an event. Safe in a signal handler. */
void count_event(enum kind kind);

/* Makes a few events of every kind. */
void make_round(void);
