/* The hook of -fsanitize-coverage=trace-pc, which runs once a basic block. */

#include "stub.h"

FORWARD(kymo_block, (void *address), (address))

WEAK void __sanitizer_cov_trace_pc(void) { kymo_block_target(__builtin_return_address(0)); }
