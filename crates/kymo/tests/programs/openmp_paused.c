/* Started paused: ten regions pass, and recording goes on in the middle of the next. */
#include <dlfcn.h>
#include <omp.h>
#include <unistd.h>

int main(void) {
    void (*resume)(void) = (void (*)(void))dlsym(RTLD_DEFAULT, "collector_resume");
    for (int turn = 0; turn <= 10; turn++) {
#pragma omp parallel num_threads(2)
        {
            usleep(50000);
#pragma omp barrier
            if (turn == 10 && omp_get_thread_num() == 0)
                resume();
            if (turn == 10)
                usleep(200000);
        }
    }
}
