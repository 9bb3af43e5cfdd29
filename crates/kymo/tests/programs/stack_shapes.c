/* Burns at the end of seeded chains of awkward frames, and prints each chain as libgcc's unwinder sees it. */
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <unwind.h>

#include "burn.h"

#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static int remaining;
void via_next(void);

static _Unwind_Reason_Code print_frame(struct _Unwind_Context *context, void *unused) {
    Dl_info info;
    if (dladdr((char *)_Unwind_GetIP(context) - 1, &info) && info.dli_sname) printf("%s ", info.dli_sname);
    return _URC_NO_REASON;
}

FRAME void via_leaf(void) {
    _Unwind_Backtrace(print_frame, NULL);
    puts("");
    burn(0.06);
}

FRAME void via_large_frame(void) {
    char buffer[200 << 10];
    KEEP(buffer);
#ifdef __ARM_FEATURE_SVE
    __SVFloat64_t vector;
    KEEP(&vector);
#endif
    via_next();
}

FRAME void via_alloca(void) {
    KEEP(alloca(16 + rand() % 5000));
    via_next();
}

FRAME void via_realigned(void) {
    _Alignas(256) char aligned[256];
    char variable[16 + rand() % 5000];
    KEEP(aligned);
    KEEP(variable);
    via_next();
}

FRAME int via_comparison(const void *left, const void *right) {
    via_next();
    return 0;
}

FRAME void via_qsort(void) { qsort((int[]){1, 2}, 2, sizeof(int), via_comparison); }

FRAME void via_handler(int signal) { via_next(); }

FRAME void via_signal(void) { raise(SIGUSR1); }

FRAME void via_next(void) {
    static void (*const shapes[])(void) = {via_large_frame, via_alloca, via_realigned, via_qsort, via_signal};
    (remaining-- ? shapes[rand() % 5] : via_leaf)();
}

int main(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = via_handler, .sa_flags = SA_NODEFER}, NULL);
    srand(1);
    for (int length = 1; length <= 10; length++) {
        remaining = length;
        via_next();
    }
}
