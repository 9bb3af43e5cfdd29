/* One instruction of each kind, a loop with a cold part, and a call that never returns. */

long counter;

void add_to_global(void) { __atomic_fetch_add(&counter, 1, __ATOMIC_RELAXED); }

void fence(void) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

double divide(double a, double b) { return a / b; }

long divide_integers(long a, long b) { return a / b; }

__attribute__((cold)) void complain(long index);

void with_cold_part(long n, double *x) {
    for (long i = 0; i < n; i++) {
        if (x[i] < 0) complain(i);
        x[i] *= 3;
    }
}
