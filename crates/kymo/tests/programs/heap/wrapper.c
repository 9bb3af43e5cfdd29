/* All allocations go through one small function, as in many simulation codes. */
#include <pthread.h>

#include "../scenario.h"

static inline void *allocate(size_t kilobytes) {
    return malloc(1000 * kilobytes); /* [wrapper] */
}

static FRAME void release(void *block) { free(block); }

/* The process's own peak, at which `allocate` holds nothing. */
static void higher_peak(void) { release(malloc(50000000)); }

static FRAME void four_callers(void) {
    for (int step = 0; step < 100; step++) {
        void *a = allocate(1000); /* [first] */
        void *b = allocate(1000); /* [second] */
        void *c = allocate(1000); /* [third] */
        void *d = allocate(1000); /* [fourth] */
        release(a), release(b), release(c), release(d);
    }
}

static FRAME void in_turn(void) {
    release(allocate(2000));
    release(allocate(3000));
    release(allocate(1000));
}

static FRAME void pair(size_t first, size_t second) {
    void *a = first ? allocate(first) : NULL;
    void *b = second ? allocate(second) : NULL;
    release(a), release(b);
}

static FRAME void never_at_their_own_peaks(void) {
    static const size_t sizes[][2] = {{1000, 100}, {100, 1000}, {800, 800}, {100, 100}};
    for (volatile int step = 0; step < 4; step++) pair(sizes[step][0], sizes[step][1]);
}

/* The two blocks meet just once. */
static FRAME void late(void) {
    for (volatile int step = 0; step < 100000; step++) pair(step % 2 == 0, step % 2 == 1 || step == 77776);
}

static pthread_barrier_t both_hold;

static FRAME void *one_thread(void *unused) {
    void *block = allocate(1000);
    pthread_barrier_wait(&both_hold);
    release(block);
    return unused;
}

static FRAME void threads(void) {
    pthread_t other;
    pthread_barrier_init(&both_hold, NULL, 2);
    CHECK(pthread_create(&other, NULL, one_thread, NULL) == 0);
    void *block = allocate(3000);
    pthread_barrier_wait(&both_hold);
    release(block);
    CHECK(pthread_join(other, NULL) == 0);
}

/* Whoever calls it, it reaches the same depth of the stack, over what the last caller has left there. */
static FRAME void down_to(char *depth) {
    char room[(char *)__builtin_frame_address(0) - depth];
    __asm__ volatile("" : : "r"(room));
    release(allocate(1));
}

static FRAME void shallow(char *depth) { down_to(depth); }

static FRAME void deep(char *depth) {
    char room[512];
    __asm__ volatile("" : : "r"(room));
    down_to(depth);
}

static FRAME void outer(void (*inner)(char *), char *depth) { inner(depth); }

static FRAME void varying_frames(void) {
    char *depth = (char *)__builtin_frame_address(0) - 8192;
    for (volatile int step = 0; step < 600; step++) outer(step % 2 ? shallow : deep, depth);
}

int main(int argc, char **argv) {
    SCENARIO(four_callers);
    SCENARIO(in_turn);
    SCENARIO(never_at_their_own_peaks);
    SCENARIO(late);
    SCENARIO(threads);
    SCENARIO(varying_frames);
    higher_peak();
}
