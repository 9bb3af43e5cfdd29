/* Walks its own stack with libunwind, over and over, and prints the depth that it finds. */
#define UNW_LOCAL_ONLY
#include <libunwind.h>

#include "burn.h"

FRAME int stack_depth(void) {
    unw_context_t context;
    unw_cursor_t cursor;
    int depth = 0;
    CHECK(unw_getcontext(&context) == 0 && unw_init_local(&cursor, &context) == 0);
    while (unw_step(&cursor) > 0) depth++;
    return depth;
}

int main(void) {
    int depth = stack_depth();
    while (thread_seconds() < 0.5)
        for (int i = 0; i < 100; i++) CHECK(stack_depth() == depth);
    printf("%d\n", depth);
}
