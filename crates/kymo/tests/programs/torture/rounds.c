/* Keeps every source busy inside a program that knows nothing of them: it gets a round of events as it starts, as it
   ends, and whenever it looks at a clock. With -DOWN_MPI the rounds make it a job of one rank.

   ROUNDS_HASTE=N makes its clocks run N times as fast. ROUNDS_WITHOUT_OPENMP leaves those regions out. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <kymo.h>
#include <unistd.h>
#ifdef OWN_MPI
#include <mpi.h>
#endif

#include "../burn.h"
#include "expected_counts.h"

enum { HOT_CALLS = 256, MESSAGES = 4 };
static long haste = 1;
static int has_openmp = 1, team_size = 1;
/* Neither MPI nor a team of threads survives a fork, so they are left to the run's first thread. */
static pid_t first_thread;

static FRAME void hot_call(void) { __asm__ volatile(""); }

static FRAME void use_file(void) {
    char byte;
    count_event(IO_CALL);
    int file = open("sink", O_RDONLY);
    count_event(IO_CALL);
    CHECK(pread(file, &byte, 1, 0) == 0 && close(file) == 0);
}

static FRAME void use_team(int threads) {
    count_event(OPENMP_REGION);
#pragma omp parallel num_threads(threads)
    hot_call();
}

#ifdef OWN_MPI
#define MPI(call) (count_event(MPI_CALL), call)
static const int has_mpi = 1;
#else
#define MPI(call) 0
static const int has_mpi = 0;
#endif

static FRAME void use_mpi(void) {
    for (int out = 0, in = 0; has_mpi && out < MESSAGES; out++) {
        MPI(MPI_Sendrecv(&out, 1, MPI_INT, 0, 0, &in, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        CHECK(in == out);
    }
}

void make_round(void) {
    int programs_errno = errno, is_first_thread = gettid() == first_thread;
    kymo_region_begin("round");
    for (int call = 0; call < HOT_CALLS; call++) hot_call();
    kymo_counter_add(kymo_counter_new("rounds", ""), 1);
    void *volatile block = malloc(48);
    use_file();
    if (has_openmp) use_team(is_first_thread ? team_size : 1);
    if (is_first_thread) use_mpi();
    free(block);
    kymo_region_end("round");
    errno = programs_errno;
}

int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now) {
    make_round();
    int result = __real_clock_gettime(clock, now);
    long nanoseconds = now->tv_nsec * haste;
    *now = (struct timespec){now->tv_sec * haste + nanoseconds / 1000000000, nanoseconds % 1000000000};
    return result;
}

__attribute__((constructor(102))) static void start_rounds(void) {
    if (getenv("ROUNDS_HASTE")) haste = atol(getenv("ROUNDS_HASTE"));
    has_openmp = !getenv("ROUNDS_WITHOUT_OPENMP");
    /* A team that spins crawls on a busy machine, and an exec may have cleared the setting that stops that. */
    if (getenv("OMP_WAIT_POLICY")) team_size = 2;
    if (!has_mpi || unlink("mpi-is-unclaimed") == 0) {
        MPI(MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){0}));
        first_thread = gettid();
    }
    make_round();
}

__attribute__((destructor(102))) static void end_rounds(void) {
    make_round();
    if (gettid() == first_thread) MPI(MPI_Finalize());
}
