/* openmp_plugin_host LIBRARY...: opens all but the last privately, as Python does, and then calls each. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    void *libraries[argc];
    for (int i = 1; i < argc; i++)
        if (!(libraries[i] = dlopen(argv[i], RTLD_NOW | (i == argc - 1 ? RTLD_GLOBAL : RTLD_LOCAL))))
            return puts(dlerror()), 1;
    /* Whatever a profiler has learned of the libraries' addresses may now be stale. */
    dlclose(dlopen("libm.so.6", RTLD_NOW));
    for (int i = 1; i < argc; i++) {
        ((void (*)(void))dlsym(libraries[i], "count_threads"))();
        printf("%d\n", ((int (*)(void))dlsym(libraries[i], "result"))());
    }
}
