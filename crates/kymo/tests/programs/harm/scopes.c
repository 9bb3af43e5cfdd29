/* scopes STEP...: loads libraries, and says after each step whether the global scope has MPI_Init.
 * A step is `local LIBRARY`, `lazy LIBRARY`, `deep LIBRARY`, `global LIBRARY`, `briefly LIBRARY` (global, and closed
 * before a look-up can keep it loaded), `main` (the last library's) or `init`. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

#include "../burn.h"

int main(int argc, char **argv) {
    void *library = NULL;
    for (char **step = argv + 1; *step; step++) {
        const char *name = *step;
        if (!strcmp(name, "briefly")) {
            CHECK(dlclose(dlopen(*++step, RTLD_GLOBAL | RTLD_NOW)) == 0);
        } else if (!strcmp(name, "main")) {
            CHECK(((int (*)(int, char **))dlsym(library, "main"))(1, (char *[]){argv[0], NULL}) == 0);
        } else if (!strcmp(name, "init")) {
            CHECK(((int (*)(int *, char ***))dlsym(RTLD_DEFAULT, "MPI_Init"))(&argc, &argv) == 0);
        } else {
            int scope = strcmp(name, "global") ? RTLD_LOCAL : RTLD_GLOBAL;
            if (!strcmp(name, "deep")) scope |= RTLD_DEEPBIND;
            library = dlopen(*++step, scope | (strcmp(name, "lazy") ? RTLD_NOW : RTLD_LAZY));
            if (!library) fprintf(stderr, "refused\n");
            CHECK(!library == (dlerror() != NULL));
        }
        fprintf(stderr, "%s %d\n", name, dlsym(RTLD_DEFAULT, "MPI_Init") != NULL);
    }
}
