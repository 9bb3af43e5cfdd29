/* look_up NAME...: prints the names that dlsym finds. Its error message must agree with its result. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "../burn.h"

int main(int argc, char **argv) {
    for (int index = 1; index < argc; index++) {
        dlerror();
        void *found = dlsym(RTLD_DEFAULT, argv[index]);
        CHECK(!found == (dlerror() != NULL));
        if (found) puts(argv[index]);
    }
}
