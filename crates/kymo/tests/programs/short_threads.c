/* short_threads COUNT SECONDS: runs threads four at a time. Prints their CPU time, and how the process grew. */
#include <dirent.h>
#include <pthread.h>

#include "burn.h"

enum { AT_ONCE = 4 };
static double seconds_each;

FRAME void *short_thread(void *spent) {
    double start = thread_seconds();
    burn(seconds_each);
    *(double *)spent += thread_seconds() - start;
    return NULL;
}

static int descriptors(void) {
    DIR *directory = opendir("/proc/self/fd");
    CHECK(directory);
    int count = 0;
    while (readdir(directory)) count++;
    closedir(directory);
    return count;
}

static long mapped_pages(void) {
    FILE *file = fopen("/proc/self/statm", "r");
    long pages;
    CHECK(file && fscanf(file, "%ld", &pages) == 1);
    fclose(file);
    return pages;
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    int count = atoi(argv[1]), early_descriptors = 0;
    long early_pages = 0;
    double spent[AT_ONCE] = {0};
    seconds_each = atof(argv[2]);
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    CHECK(pthread_attr_setstacksize(&small_stack, 128 << 10) == 0);
    for (int started = 0; started < count; started += AT_ONCE) {
        pthread_t threads[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++) CHECK(pthread_create(&threads[i], &small_stack, short_thread, &spent[i]) == 0);
        for (int i = 0; i < AT_ONCE; i++) CHECK(pthread_join(threads[i], NULL) == 0);
        if (started == 100) early_descriptors = descriptors(), early_pages = mapped_pages();
    }
    printf("{\"cpu_s\": %f, \"more_descriptors\": %d, \"more_pages\": %ld}\n", spent[0] + spent[1] + spent[2] + spent[3],
           descriptors() - early_descriptors, mapped_pages() - early_pages);
}
