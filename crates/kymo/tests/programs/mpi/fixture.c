/* A little of everything that kymo records, on two ranks. scripts/record-fixture keeps its experiment for good. */
#include <collectorAPI.h>
#include <fcntl.h>
#include <kymo.h>
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../fort_hooks/hooks.h"

#define STEPS 2
#define CELLS 64

static double cells[CELLS];
static void *volatile block;

static void burn(double seconds) {
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (volatile int turn = 0; turn < 200000; turn++) {
        }
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while (now.tv_sec - start.tv_sec + 1e-9 * (now.tv_nsec - start.tv_nsec) < seconds);
}

static void excluded(void) { cells[0]++; }

/* What it records last is only in its live file. */
static void be_killed(void) {
    collector_resume();
    kymo_region_begin("doomed");
    burn(0.03);
    raise(SIGKILL);
}

static void compute(int rank) {
#pragma omp parallel num_threads(2)
    {
        burn(0.005);
#pragma omp barrier
#pragma omp critical
        cells[1]++;
    }
#pragma acc parallel loop copy(cells)
    for (int cell = 0; cell < CELLS; cell++) cells[cell] += cell;
    if (rank == 1) burn(0.03);
    excluded();
}

static void exchange(int rank) {
    double halo[CELLS], sum;
    MPI_Request requests[2];
    MPI_Irecv(halo, CELLS, MPI_DOUBLE, 1 - rank, 7, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(cells, CELLS, MPI_DOUBLE, 1 - rank, 7, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Allreduce(halo, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void share_result(int rank) {
    MPI_Comm reversed;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    MPI_Bcast(cells, 2, MPI_DOUBLE, 0, reversed);
    MPI_Scan(cells, cells + 1, 1, MPI_DOUBLE, MPI_SUM, reversed);
    if (rank == 1) MPI_Ssend(cells, 3, MPI_DOUBLE, 0, 9, MPI_COMM_WORLD);
    if (rank == 0) MPI_Recv(cells, 3, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_free(&reversed);
}

static void call_flang_hooks(void) {
    __fort_prof_init();
    __fort_prof_function_entry(10, 5, 0, "relax", "relax.f90", 5, 9);
    __fort_prof_line_entry(12);
    __fort_prof_copy(100);
    __fort_prof_copy_done();
    __fort_prof_function_exit();
}

static int save(void) {
    free(block = malloc(3000));
    block = malloc(1000);
    int file = open("result", O_WRONLY | O_CREAT, 0600);
    return (write(file, cells, sizeof cells) < 0) | close(file);
}

int main(int count, char **arguments) {
    if (count > 1 && fork() == 0) be_killed();
    wait(NULL);

    int rank, provided;
    MPI_Init_thread(&count, &arguments, MPI_THREAD_FUNNELED, &provided);
    /* The run starts paused, since MPI reads and allocates a great deal as it starts and ends. */
    collector_resume();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    kymo_counter *steps = kymo_counter_new("steps", "steps");
    for (int step = 0; step < STEPS; step++) {
        kymo_region_begin("step");
        compute(rank);
        exchange(rank);
        kymo_region_end("step");
        kymo_counter_add(steps, 1);
    }
    kymo_mark("solved");
    share_result(rank);
    call_flang_hooks();
    collector_pause();
    MPI_Finalize();
    collector_resume();
    return save();
}
