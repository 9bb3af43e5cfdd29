/* The calls that GCC made before 4.9, and nestable locks as they were before 4.4. */
#include <stdio.h>

__asm__(".symver omp_init_nest_lock, omp_init_nest_lock@OMP_1.0");
__asm__(".symver omp_set_nest_lock, omp_set_nest_lock@OMP_1.0");
__asm__(".symver omp_unset_nest_lock, omp_unset_nest_lock@OMP_1.0");
void omp_init_nest_lock(void *), omp_set_nest_lock(void *), omp_unset_nest_lock(void *);
void GOMP_parallel_start(void (*)(void *), void *, unsigned), GOMP_parallel_end(void);

/* The newer lock is 16 bytes, and would overwrite the count. */
static struct {
    int lock[2];
    long count;
} shared;

static void body(void *data) {
    omp_set_nest_lock(shared.lock);
    shared.count += *(int *)data;
    omp_unset_nest_lock(shared.lock);
}

int main(void) {
    int step = 7;
    omp_init_nest_lock(shared.lock);
    for (int turn = 0; turn < 2; turn++) {
        GOMP_parallel_start(body, &step, 3);
        body(&step);
        GOMP_parallel_end();
    }
    printf("%ld\n", shared.count);
}
