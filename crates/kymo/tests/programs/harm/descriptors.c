/* Keeps taking the lowest free descriptor while other threads start, work and end. It must be the same one each time,
 * and no other may appear. Then prints how many are open. */
#define _GNU_SOURCE
#include <dirent.h>
#include <pthread.h>

#include "../scenario.h"
#include "../wander.h"

static volatile int is_over;

static int open_descriptors(void) {
    int count = 0;
    DIR *directory = opendir("/proc/self/fd");
    while (readdir(directory)) count++;
    closedir(directory);
    return count;
}

FRAME void *work(void *unused) {
    wander(0.02);
    return unused;
}

static void *make_threads(void *unused) {
    for (int made = 0; made < 25; made++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, work, NULL) == 0 && pthread_join(thread, NULL) == 0);
    }
    is_over = 1;
    return unused;
}

int main(void) {
    int at_start = open_descriptors(), lowest = dup(1);
    pthread_t thread;
    close(lowest);
    wander(0.1);
    in_child(CHECK(open_descriptors() == at_start));
    CHECK(pthread_create(&thread, NULL, make_threads, NULL) == 0);
    for (int turn = 0; !is_over; turn++) {
        CHECK(dup(1) == lowest && close(lowest) == 0);
        CHECK(turn % 64 != 0 || open_descriptors() == at_start);
    }
    CHECK(pthread_join(thread, NULL) == 0);
    printf("%d\n", open_descriptors());
}
