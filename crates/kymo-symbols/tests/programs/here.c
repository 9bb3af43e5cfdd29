/* Tells the symbol tests which addresses to ask about. */
#define _GNU_SOURCE
#include "here.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>

/* Prints the label and the ELF virtual address of the call. */
__attribute__((noinline)) void here(const char *label) {
    char *call = (char *)__builtin_return_address(0) - 1;
    Dl_info info;
    struct link_map *module;
    dladdr1(call, &info, (void **)&module, RTLD_DL_LINKMAP);
    printf("%s %lu\n", label, (unsigned long)((uintptr_t)call - module->l_addr));
}
