/* Prints what own_hooks.c has seen. With an argument, it also calls `leaf` in that library, built from this file too. */
#include <dlfcn.h>
#include <stdio.h>

int hooked_entries(void), hooked_depth(void);

__attribute__((noinline)) int leaf(void) { return hooked_depth(); }

int main(int argc, char **argv) {
    int depths = leaf() + leaf();
    if (argc > 1) depths += ((int (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "leaf"))();
    printf("%d entries, depths %d\n", hooked_entries(), depths);
}
