/* Blocks between bursts of work, beside a busy thread, and never retries a call. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/select.h>

#include "burn.h"

static sem_t posted;
static atomic_bool finished, waiting;

FRAME void *busy(void *unused) {
    while (!finished) {
        burn(0.0003);
        if (atomic_exchange(&waiting, 0)) sem_post(&posted);
    }
    return unused;
}

FRAME void burst(void) {
    errno = EDOM;
    burn(0.0005);
    CHECK(*(volatile int *)&errno == EDOM);
}

int main(void) {
    pthread_t thread;
    sem_init(&posted, 0, 0);
    CHECK(pthread_create(&thread, NULL, busy, NULL) == 0);
    for (int i = 0; i < 100; i++) {
        burst();
        CHECK(poll(NULL, 0, 1) == 0);
        burst();
        CHECK(select(0, NULL, NULL, NULL, &(struct timeval){.tv_usec = 300}) == 0);
        burst();
        CHECK(nanosleep(&(struct timespec){.tv_nsec = 300000}, NULL) == 0);
        burst();
        waiting = 1;
        CHECK(sem_wait(&posted) == 0);
    }
    finished = 1;
    CHECK(pthread_join(thread, NULL) == 0);
    puts("done");
}
