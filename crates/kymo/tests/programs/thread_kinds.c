/* Burns 0.3 s in each of a POSIX thread and a C11 thread, and in each of two OpenMP threads. */
#include <pthread.h>
#include <threads.h>

#include "burn.h"

FRAME void *posix_thread(void *unused) {
    burn(0.3);
    return unused;
}

FRAME int c11_thread(void *unused) {
    burn(0.3);
    return -7;
}

FRAME void openmp_work(void) { burn(0.3); }

int main(void) {
    pthread_t posix;
    thrd_t c11;
    int result;
    CHECK(pthread_create(&posix, NULL, posix_thread, NULL) == 0);
    CHECK(thrd_create(&c11, c11_thread, NULL) == thrd_success);
    CHECK(pthread_join(posix, NULL) == 0);
    CHECK(thrd_join(c11, &result) == thrd_success && result == -7);
#pragma omp parallel num_threads(2)
    openmp_work();
}
