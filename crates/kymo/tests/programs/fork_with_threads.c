/* fork_with_threads CHILDREN MEGABYTES: forks while two threads burn 0.4 s each. The children share 0.4 s. */
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

char *ballast;

FRAME void *in_thread(void *unused) {
    burn(0.4);
    return unused;
}

FRAME void in_child(double seconds) { burn(seconds); }

int main(int argc, char **argv) {
    CHECK(argc == 3);
    int children = atoi(argv[1]), status;
    size_t bytes = (size_t)atoi(argv[2]) << 20;
    CHECK(ballast = malloc(bytes));
    memset(ballast, 1, bytes);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) CHECK(pthread_create(&threads[i], NULL, in_thread, NULL) == 0);
    for (int i = 0; i < children; i++) {
        if (fork() == 0) {
            in_child(0.4 / children);
            exit(0);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
    for (int i = 0; i < 2; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    puts("done");
}
