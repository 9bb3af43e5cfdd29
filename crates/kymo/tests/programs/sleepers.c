/* Works, and then sleeps in several kinds of frame until the file `wake` exists. No system call may be interrupted. */
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "burn.h"

static int wake_up[2];

FRAME static void sleep_until_woken(void) { CHECK(poll(&(struct pollfd){wake_up[0], POLLIN}, 1, -1) == 1); }

/* Its frame has no fixed size, and is full of the return addresses that `work` left. */
FRAME static void sleep_on_array(int length) {
    volatile char array[length];
    array[0] = 0;
    CHECK(poll(&(struct pollfd){wake_up[0], POLLIN}, 1, -1) == 1 + array[0]);
}

FRAME static void work(void) { burn(0.05); }

FRAME static void *plain_thread(void *unused) {
    work();
    sleep_until_woken();
    return unused;
}

FRAME static void *array_thread(void *unused) {
    work();
    sleep_on_array(3000);
    return unused;
}

FRAME static void *brief_thread(void *unused) {
    work();
    return unused;
}

FRAME static void doze(void) {
    while (access("wake", F_OK) != 0) CHECK(usleep(50000) == 0);
}

int main(void) {
    void *(*routines[])(void *) = {plain_thread, plain_thread, array_thread, brief_thread};
    pthread_t threads[4];
    CHECK(pipe(wake_up) == 0);
    for (int index = 0; index < 4; index++) CHECK(pthread_create(&threads[index], NULL, routines[index], NULL) == 0);
    pthread_join(threads[3], NULL);
    puts("ready");
    fflush(stdout);
    doze();
    CHECK(write(wake_up[1], "", 1) == 1);
    for (int index = 0; index < 3; index++) pthread_join(threads[index], NULL);
    return 0;
}
