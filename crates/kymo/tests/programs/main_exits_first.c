/* The main thread calls pthread_exit, so the process ends when its last thread does. */
#include <pthread.h>

#include "burn.h"

FRAME void *survivor(void *unused) {
    burn(0.3);
    printf("flushed at exit\n");
    pthread_exit(unused);
}

int main(void) {
    pthread_t thread;
    burn(0.1);
    CHECK(pthread_create(&thread, NULL, survivor, NULL) == 0);
    pthread_exit(NULL);
}
