/* plugin_host [LIBRARY SECONDS]...: loads, runs and unloads each in turn, and says whether addresses were reused. */
#include <dlfcn.h>

#include "burn.h"

FRAME void warm_up(void) { burn(0.1); }

int main(int argc, char **argv) {
    void (*previous)(double) = NULL;
    warm_up();
    for (int i = 1; i + 1 < argc; i += 2) {
        void *library = dlopen(argv[i], RTLD_NOW);
        CHECK(library);
        void (*run)(double) = dlsym(library, "plugin_run");
        run(atof(argv[i + 1]));
        puts(run == previous ? "same address" : "new address");
        previous = run;
        CHECK(dlclose(library) == 0);
    }
}
