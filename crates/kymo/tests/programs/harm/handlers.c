/* handlers SCENARIO: checks which stack and which mask its signal handlers get, and that its own signals arrive. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "../scenario.h"

static volatile sig_atomic_t received;
static char *volatile handler_stack;
static size_t handler_bytes;

FRAME void work(void) { burn(0.1); }

static void count(int signal) { received++; }

static int is_blocked(int signal) {
    sigset_t mask;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0);
    return sigismember(&mask, signal);
}

static sigset_t set_of(int signal) {
    sigset_t set;
    signal ? (sigemptyset(&set), sigaddset(&set, signal)) : sigfillset(&set);
    return set;
}

static void change_mask(int how, int signal) {
    sigset_t set = set_of(signal);
    CHECK(pthread_sigmask(how, &set, NULL) == 0);
}

static void change_mask_directly(int how, int signal) {
    sigset_t set = set_of(signal);
    CHECK(syscall(SYS_rt_sigprocmask, how, &set, NULL, 8) == 0);
}

/* Works while `handler_bytes` of its stack are in use, and checks that nothing wrote to them. */
static void use_stack(int signal) {
    volatile char buffer[handler_bytes];
    for (size_t at = 0; at < sizeof buffer; at++) buffer[at] = signal;
    handler_stack = __builtin_frame_address(0);
    work();
    for (size_t at = 0; at < sizeof buffer; at++) CHECK(buffer[at] == signal);
}

static void raise_on_stack(int signal, int flags) {
    struct sigaction wanted = {.sa_handler = use_stack, .sa_flags = flags}, found;
    CHECK(sigaction(signal, &wanted, NULL) == 0 && sigaction(signal, NULL, &found) == 0);
    CHECK(found.sa_handler == use_stack && (found.sa_flags & (SA_ONSTACK | SA_SIGINFO)) == flags);
    volatile double kept = 1.5;
    double in_register = kept * 3;
    CHECK(raise(signal) == 0 && in_register == 4.5);
}

/* On a guard page, so that an overflow is a crash. */
static char *new_stack(size_t bytes) {
    char *guard = mmap(NULL, getpagesize() + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(guard != MAP_FAILED && mprotect(guard, getpagesize(), PROT_NONE) == 0);
    return guard + getpagesize();
}

static void *raise_large(void *unused) {
    char *here = __builtin_frame_address(0);
    int signals[] = {SIGUSR1, SIGBUS, SIGURG};
    for (int index = 0; index < 3; index++) {
        raise_on_stack(signals[index], index == 1 ? 0 : SA_ONSTACK);
        CHECK(handler_stack < here && handler_stack > here - (64 << 10));
    }
    return unused;
}

static void large_frames(void) {
    pthread_t thread;
    handler_bytes = 1 << 20;
    raise_large(NULL);
    CHECK(pthread_create(&thread, NULL, raise_large, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void raise_in_coroutine(void) { raise_large(NULL); }

static void coroutine(void) {
    ucontext_t outer, inner;
    handler_bytes = 1 << 20;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = new_stack(2 << 20), .ss_size = 2 << 20};
    inner.uc_link = &outer;
    makecontext(&inner, raise_in_coroutine, 0);
    CHECK(swapcontext(&outer, &inner) == 0);
}

static void note_stack(int signal) {
    stack_t found;
    handler_stack = __builtin_frame_address(0);
    CHECK(sigaltstack(NULL, &found) == 0 && found.ss_flags == SS_ONSTACK);
    CHECK(sigaltstack(&found, NULL) == -1 && errno == EPERM);
}

/* The handler leaves less room than a second signal's frame would take. */
static void full_alternate_stack(void) {
    enum { BYTES = 64 << 10 };
    stack_t stack = {.ss_sp = new_stack(BYTES), .ss_size = BYTES};
    CHECK(sigaltstack(&stack, NULL) == 0);
    CHECK(sigaction(SIGUSR2, &(struct sigaction){.sa_handler = note_stack, .sa_flags = SA_ONSTACK}, NULL) == 0);
    CHECK(raise(SIGUSR2) == 0);
    work();
    handler_bytes = handler_stack - (char *)stack.ss_sp - 768;
    raise_on_stack(SIGUSR1, SA_ONSTACK);
    CHECK(handler_stack > (char *)stack.ss_sp && handler_stack < (char *)stack.ss_sp + BYTES);
}

/* Harmless while no handler asks for it. */
static void freed_alternate_stack(void) {
    stack_t stack = {.ss_sp = new_stack(64 << 10), .ss_size = 64 << 10};
    CHECK(sigaltstack(&stack, NULL) == 0 && munmap(stack.ss_sp, stack.ss_size) == 0);
    work();
}

static sigjmp_buf way_out;
static void jump_out(int signal) { siglongjmp(way_out, 1); }

FRAME int recurse(int depth) {
    volatile char buffer[1024];
    buffer[0] = depth;
    return depth < 0 ? 0 : recurse(depth + 1) + buffer[0];
}

static void *overflow_twice(void *unused) {
    CHECK(sigaltstack(&(stack_t){.ss_sp = new_stack(64 << 10), .ss_size = 64 << 10}, NULL) == 0);
    CHECK(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = jump_out, .sa_flags = SA_ONSTACK}, NULL) == 0);
    if (!sigsetjmp(way_out, 1)) recurse(0);
    if (!sigsetjmp(way_out, 1)) recurse(0);
    work();
    return unused;
}

static void stack_overflow(void) {
    pthread_t thread;
    pthread_attr_t small;
    CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 256 << 10) == 0);
    CHECK(pthread_create(&thread, &small, overflow_twice, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void unblocked_directly(void) {
    signal(SIGURG, count);
    for (int signal = 0; signal <= SIGURG; signal += SIGURG) {
        change_mask(SIG_BLOCK, signal);
        change_mask_directly(SIG_UNBLOCK, signal);
        received = 0;
        CHECK(raise(SIGURG) == 0 && received == 1 && !is_blocked(SIGURG));
    }
    work();
}

static void handler_after_unblocking(void) {
    change_mask(SIG_BLOCK, 0);
    change_mask_directly(SIG_UNBLOCK, 0);
    CHECK(!is_blocked(SIGURG) && !is_blocked(SIGBUS));
    signal(SIGURG, count);
    CHECK(raise(SIGURG) == 0 && received == 1);
    work();
}

static void unblocked_by_jump(void) {
    if (!sigsetjmp(way_out, 1)) {
        change_mask(SIG_BLOCK, 0);
        siglongjmp(way_out, 1);
    }
    CHECK(!is_blocked(SIGURG));
    signal(SIGURG, count);
    CHECK(raise(SIGURG) == 0 && received == 1);
    work();
}

static void suspended(void) {
    sigset_t none;
    sigemptyset(&none);
    change_mask(SIG_BLOCK, 0);
    signal(SIGURG, count);
    work();
    CHECK(kill(getpid(), SIGURG) == 0 && received == 0);
    CHECK(sigsuspend(&none) == -1 && received == 1 && is_blocked(SIGURG));
}

static void awaited(void) {
    sigset_t all = set_of(0);
    int signal;
    change_mask(SIG_BLOCK, 0);
    for (int round = 0; round < 2; round++) {
        CHECK(raise(SIGURG) == 0 && sigwait(&all, &signal) == 0 && signal == SIGURG);
        work();
    }
    CHECK(sigtimedwait(&all, NULL, &(struct timespec){0}) == -1);
}

static sem_t answered;
static volatile int is_over;
static void answer(int signal) { sem_post(&answered); }

static void *keep_working(void *unused) {
    while (!is_over) work();
    return unused;
}

/* As Go preempts a goroutine: it sends one signal, and no other until that has been handled. */
static void every_one_arrives(void) {
    pthread_t thread;
    sem_init(&answered, 0, 0);
    signal(SIGURG, answer);
    CHECK(pthread_create(&thread, NULL, keep_working, NULL) == 0);
    for (double end = seconds_on(CLOCK_MONOTONIC) + 1; seconds_on(CLOCK_MONOTONIC) < end;) {
        CHECK(pthread_kill(thread, SIGURG) == 0);
        CHECK(sem_timedwait(&answered, &(struct timespec){time(NULL) + 30}) == 0);
    }
    is_over = 1;
    CHECK(pthread_join(thread, NULL) == 0);
}

static void from_descriptor(void) {
    int ends[2];
    signal(SIGURG, count);
    CHECK(pipe(ends) == 0 && fcntl(ends[0], F_SETOWN, getpid()) == 0 && fcntl(ends[0], F_SETSIG, SIGURG) == 0);
    CHECK(fcntl(ends[0], F_SETFL, O_ASYNC) == 0 && write(ends[1], "x", 1) == 1 && received == 1);
    work();
    CHECK(received == 1);
}

static void fault_on_empty_file(void) {
    volatile char *mapped = mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    if (!sigsetjmp(way_out, 1)) CHECK(mapped[0] == 1);
}

static void own_bus_error(void) {
    signal(SIGBUS, jump_out);
    fault_on_empty_file();
    signal(SIGBUS, count);
    change_mask(SIG_BLOCK, SIGBUS);
    CHECK(raise(SIGBUS) == 0 && received == 0 && is_blocked(SIGBUS));
    change_mask(SIG_UNBLOCK, SIGBUS);
    CHECK(received == 1);
    work();
}

static void unhandled_bus_error(void) { fault_on_empty_file(); }

static void blocked_bus_error(void) {
    signal(SIGBUS, jump_out);
    change_mask(SIG_BLOCK, 0);
    fault_on_empty_file();
}

static void sent_spare_signal(void) {
    signal(SIGURG, count);
    raise(SIGSTKFLT);
}

static struct sigaction displaced;

static void chain(int signal, siginfo_t *info, void *context) {
    received += 10;
    displaced.sa_sigaction(signal, info, context);
}

/* As UCX does: it sets its handlers past any wrapper, and puts the old ones back when it is unloaded. */
static void chained_past_wrappers(void) {
    typeof(sigaction) *directly = dlsym(dlopen("libc.so.6", RTLD_NOW), "sigaction");
    signal(SIGBUS, count);
    CHECK(directly(SIGBUS, &(struct sigaction){.sa_sigaction = chain, .sa_flags = SA_SIGINFO}, &displaced) == 0);
    work();
    nap(200);
    CHECK(raise(SIGBUS) == 0 && received == 11);
    CHECK(directly(SIGBUS, &displaced, NULL) == 0);
    CHECK(raise(SIGBUS) == 0 && received == 12 && signal(SIGBUS, SIG_DFL) == count);
}

static void ignored_across_exec(void) {
    signal(SIGBUS, SIG_IGN);
    signal(SIGURG, SIG_IGN);
    change_mask(SIG_BLOCK, 0);
    work();
    in_child(execl("/proc/self/exe", "handlers", "inherited", NULL));
}

static void inherited(void) {
    CHECK(signal(SIGBUS, SIG_DFL) == SIG_IGN && signal(SIGURG, SIG_DFL) == SIG_IGN);
    CHECK(is_blocked(SIGBUS) && is_blocked(SIGURG));
}

int main(int argc, char **argv) {
    SCENARIO(large_frames);
    else SCENARIO(coroutine);
    else SCENARIO(full_alternate_stack);
    else SCENARIO(freed_alternate_stack);
    else SCENARIO(stack_overflow);
    else SCENARIO(unblocked_directly);
    else SCENARIO(handler_after_unblocking);
    else SCENARIO(unblocked_by_jump);
    else SCENARIO(suspended);
    else SCENARIO(awaited);
    else SCENARIO(every_one_arrives);
    else SCENARIO(from_descriptor);
    else SCENARIO(own_bus_error);
    else SCENARIO(unhandled_bus_error);
    else SCENARIO(blocked_bus_error);
    else SCENARIO(sent_spare_signal);
    else SCENARIO(chained_past_wrappers);
    else SCENARIO(ignored_across_exec);
    else SCENARIO(inherited);
    else CHECK(!"a known scenario");
    puts("done");
}
