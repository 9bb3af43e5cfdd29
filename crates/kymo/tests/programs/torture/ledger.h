/* The program's own count of its events, in the mapped file `ledger`, which all of a run's processes share. */
#pragma once

enum kind { FUNCTION_CALL, REGION, MPI_CALL, ALLOCATION, IO_CALL, OPENMP_REGION, KINDS };

/* Comes just before an event. Safe in a signal handler. */
void ledger_begin(enum kind kind);

/* Makes a few events of every kind. */
void ledger_round(void);
