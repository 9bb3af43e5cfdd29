/* Works in phases, with calls of the collector API between them. */
#ifdef WITHOUT_LIBRARY
#include <libcollector.h>
#else
#include <collectorAPI.h>
#endif
#include <pthread.h>
#include <signal.h>

#include "../scenario.h"

FRAME void first(void) { burn(0.1); }
FRAME void second(void) { burn(0.1); }
FRAME void third(void) { burn(0.1); }

static void *second_on_thread(void *unused) {
    second();
    return unused;
}

static void pauses(void) {
    collector_sample("start");
    first();
    collector_pause();
    collector_pause();
    collector_sample("while paused");
    second();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, second_on_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
    in_child(second());
    collector_resume();
    third();
    collector_sample("end");
}

static void terminates(void) {
    first();
    collector_terminate_expt();
    collector_resume();
    collector_sample("too late");
    collector_func_load("late", NULL, NULL, (void *)4096, 1, 0, NULL);
    collector_func_unload((void *)4096);
    second();
    in_child(second());
}

static void resumes(void) {
    first();
    collector_resume();
    second();
}

static void marks(void) {
    first();
    collector_sample("A");
    enum { BYTES = 64 << 20 };
    volatile char *memory = malloc(BYTES);
    for (int at = 0; at < BYTES; at += 1024) memory[at] = 1;
    second();
    collector_sample("B");
    third();
    collector_sample("B");
}

static void signals(void) {
    first();
    raise(SIGUSR1);
    second();
    raise(SIGUSR1);
    third();
}

static volatile sig_atomic_t handled;
static void count(int number) { handled += number == SIGUSR1; }

static void handles_signals(void) {
    signal(SIGUSR1, count);
    signals();
    printf("handled %d\n", handled);
}

static void bad_labels(void) {
    static char huge[1 << 20];
    memset(huge, 'x', sizeof huge - 1);
    collector_sample(NULL);
    collector_sample("");
    collector_sample(huge);
    collector_sample("caf\xe9 \033[2J");
    collector_func_load(NULL, NULL, NULL, NULL, -1, -1, NULL);
    collector_func_unload(NULL);
}

int main(int argc, char **argv) {
    SCENARIO(pauses);
    SCENARIO(terminates);
    SCENARIO(resumes);
    SCENARIO(marks);
    SCENARIO(signals);
    SCENARIO(handles_signals);
    SCENARIO(bad_labels);
    puts("finished");
}
