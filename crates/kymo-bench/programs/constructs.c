/* constructs COUNT: runs an OpenACC compute construct that does next to nothing. */
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    long done = 0;
    for (long left = atol(argv[1]); left > 0; left--) {
#pragma acc parallel copy(done)
        done++;
    }
    printf("constructs %ld\n", done);
}
