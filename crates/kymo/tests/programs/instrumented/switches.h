/* Three ways to switch stacks, with one interface. None of them has function hooks.
 * -DBY_CONTEXT uses swapcontext, -DBY_JUMP uses longjmp once a fiber has started, and the default calls no library. */
#pragma once

#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

#define UNHOOKED static inline __attribute__((no_instrument_function))

#if defined BY_CONTEXT || defined BY_JUMP

struct context {
    ucontext_t start;
    jmp_buf jump;
    int has_run;
};

/* `body` must not return. */
UNHOOKED void prepare(struct context *context, char *stack, size_t bytes, void (*body)(void)) {
    getcontext(&context->start);
    context->start.uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes};
    context->has_run = 0;
    makecontext(&context->start, body, 0);
}

UNHOOKED void switch_stacks(struct context *from, struct context *to) {
#ifdef BY_CONTEXT
    swapcontext(&from->start, &to->start);
#else
    from->has_run = 1;
    if (_setjmp(from->jump) != 0) return;
    if (to->has_run) _longjmp(to->jump, 1);
    setcontext(&to->start);
#endif
}

#else

/* The registers that a call preserves lie on the stack, beneath the address to go on at. */
struct context {
    uintptr_t *stack_pointer;
};

void switch_stacks(struct context *from, struct context *to);

#ifdef __x86_64__
enum { SAVED_WORDS = 8, RETURN_WORD = 6, BODY_WORD = 6 };
#define START(body) body
__asm__(".text\n"
        "switch_stacks:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov (%rsi), %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret");
#else
enum { SAVED_WORDS = 20, RETURN_WORD = 11, BODY_WORD = 0 };
__attribute__((visibility("hidden"))) void start_fiber(void);
#define START(body) start_fiber
__asm__(".text\n"
        "switch_stacks:\n"
        "stp x19, x20, [sp, -160]!; stp x21, x22, [sp, 16]; stp x23, x24, [sp, 32]; stp x25, x26, [sp, 48]\n"
        "stp x27, x28, [sp, 64]; stp x29, x30, [sp, 80]\n"
        "stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]\n"
        "mov x2, sp; str x2, [x0]; ldr x2, [x1]; mov sp, x2\n"
        "ldp d8, d9, [sp, 96]; ldp d10, d11, [sp, 112]; ldp d12, d13, [sp, 128]; ldp d14, d15, [sp, 144]\n"
        "ldp x27, x28, [sp, 64]; ldp x29, x30, [sp, 80]\n"
        "ldp x21, x22, [sp, 16]; ldp x23, x24, [sp, 32]; ldp x25, x26, [sp, 48]; ldp x19, x20, [sp], 160\n"
        "ret\n"
        "start_fiber: blr x19");
#endif

/* `body` must not return. */
UNHOOKED void prepare(struct context *context, char *stack, size_t bytes, void (*body)(void)) {
    uintptr_t *words = (uintptr_t *)((uintptr_t)(stack + bytes) & -16) - SAVED_WORDS;
    for (int index = 0; index < SAVED_WORDS; index++) words[index] = 0;
    words[BODY_WORD] = (uintptr_t)body;
    words[RETURN_WORD] = (uintptr_t)START(body);
    context->stack_pointer = words;
}

#endif
