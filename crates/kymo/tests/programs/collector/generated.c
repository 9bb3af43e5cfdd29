/* Runs generated code at one address under three names, the last of them null. */
#include <collectorAPI.h>
#include <string.h>
#include <sys/mman.h>

#include "../burn.h"

/* Counts its argument down to 0. */
#ifdef __x86_64__
static const unsigned char countdown[] = {0x90, 0x90, 0x90, 0x90, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#else
static const unsigned countdown[] = {0xd503201f, 0xf1000400, 0x54ffffe1, 0xd65f03c0};
#endif

static void run_as(void *code, const char *name, const char *source) {
    Lineno lines[] = {{0, 10}, {4, 11}};
    collector_func_load(name, "ignored", source, code, sizeof countdown, source ? 2 : 0, source ? lines : NULL);
    memset(lines, 0, sizeof lines);
    __asm__ volatile("" : : "r"(lines) : "memory");
    for (double end = thread_seconds() + 0.15; thread_seconds() < end;) ((void (*)(long))code)(1000000);
    collector_func_unload(code);
}

int main(void) {
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
    memcpy(code, countdown, sizeof countdown);
    CHECK(mprotect(code, 4096, PROT_READ | PROT_EXEC) == 0);
    __builtin___clear_cache(code, code + sizeof countdown);
    run_as(code, "kernel_one", "model.jit");
    run_as(code, "kernel_two", NULL);
    run_as(code, NULL, NULL);
    printf("%p", (void *)code);
}
