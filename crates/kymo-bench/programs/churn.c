/* churn ALLOCATIONS: replaces random blocks among 20,000 live ones, from a few calls deep. */
#include <stdio.h>
#include <stdlib.h>

enum { LIVE = 20000, DEPTH = 4 };
static void *blocks[LIVE];

__attribute__((noinline)) void churn(int depth, long allocations) {
    if (depth > 0) return churn(depth - 1, allocations);
    for (unsigned long random = 1; allocations > 0; allocations--) {
        random = random * 6364136223846793005 + 1;
        void **place = &blocks[(random >> 33) % LIVE];
        free(*place);
        *place = malloc(16 + (random >> 56));
    }
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    churn(DEPTH, atol(argv[1]));
    printf("allocations %s\n", argv[1]);
}
