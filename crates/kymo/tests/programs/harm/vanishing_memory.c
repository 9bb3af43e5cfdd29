/* vanishing_memory SCENARIO [LIBRARY]: runs code whose stack cannot be walked without reading memory that is not there. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>

#include "../scenario.h"

/* Counts down with any value in the frame pointer's register, and has no unwind information. */
void count_down(void *frame_pointer, long turns);
#ifdef __x86_64__
#define BODY "push %rbp; push $0; mov %rdi, %rbp; 1: dec %rsi; jnz 1b; pop %rax; pop %rbp; ret"
#else
#define BODY "stp x29, x30, [sp, -16]!; mov x29, x0; mov x30, 0; 1: subs x1, x1, 1; b.ne 1b; ldp x29, x30, [sp], 16; ret"
#endif
__asm__(".text; .type count_down, %function; count_down: " BODY "; .size count_down, . - count_down");

enum { PAGE = 64 << 10 };
static volatile int is_over;
static char *library;

static void *compute(void *frame_pointer) {
    for_cpu_seconds(0.7) count_down(frame_pointer, 100000);
    is_over = 1;
    return NULL;
}

static void unmapped(void) {
    pthread_t thread;
    /* It lies above the stack of a thread that is made later, as a frame would. */
    char *page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pthread_create(&thread, NULL, compute, page) == 0);
    while (!is_over) {
        mprotect(page, PAGE, PROT_NONE);
        mprotect(page, PAGE, PROT_READ);
    }
    CHECK(pthread_join(thread, NULL) == 0);
}

static void guard_in_own_stack(void) {
    char room[2 * PAGE];
    char *guard = (char *)(((size_t)room + PAGE - 1) / PAGE * PAGE);
    CHECK(mprotect(guard, PAGE, PROT_NONE) == 0);
    compute(guard);
    CHECK(mprotect(guard, PAGE, PROT_READ | PROT_WRITE) == 0);
}

static int protect_tables(struct dl_phdr_info *info, size_t size, void *unused) {
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
        if (segment->p_type == PT_GNU_EH_FRAME && !strcmp(info->dlpi_name, library))
            return mprotect((void *)((info->dlpi_addr + segment->p_vaddr) & -getpagesize()), 1, PROT_NONE) == 0;
    }
    return 0;
}

/* As when a library's file has gone stale: its code is in memory, and its unwind tables are not. */
static void unreadable_tables(void) {
    void (*work)(long) = dlsym(dlopen(library, RTLD_NOW), "work");
    CHECK(work && dl_iterate_phdr(protect_tables, NULL) == 1);
    work(200000000);
}

int main(int argc, char **argv) {
    library = argv[2];
    SCENARIO(unmapped);
    else SCENARIO(guard_in_own_stack);
    else SCENARIO(unreadable_tables);
    else CHECK(!"a known scenario");
    puts("done");
}
