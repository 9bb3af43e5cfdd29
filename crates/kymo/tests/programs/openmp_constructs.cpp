// Constructs whose data the runtime copies or writes into, and other ways to upset a wrapper. Prints each result.
#include <omp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <stdexcept>
#include <string>

long loops() {
    long sum = 0;
    static long squares[100];
#pragma omp parallel for schedule(dynamic, 3)
    for (int i = 0; i < 100; i++) squares[i] = i * i;
#pragma omp parallel for schedule(runtime)
    for (int i = 0; i < 100; i += 2) squares[i] += 1;
#pragma omp parallel for schedule(guided) reduction(+ : sum)
    for (int i = 0; i < 100; i++) sum += squares[i];
#pragma omp parallel sections
    {
#pragma omp section
        squares[0] = 5;
#pragma omp section
        squares[1] = 7;
    }
    return sum + squares[0] * squares[1];
}

long task_reductions() {
    long sum = 0, loop_sum = 0;
#pragma omp parallel reduction(task, + : sum)
#pragma omp single
    for (int i = 1; i <= 10; i++) {
#pragma omp task in_reduction(+ : sum)
        sum += i;
    }
#pragma omp parallel
#pragma omp single
#pragma omp taskloop reduction(+ : loop_sum) num_tasks(5)
    for (int i = 0; i < 100; i++) loop_sum += i;
    return 10000 * sum + loop_sum;
}

long copied_objects() {
    long length = 0;
#pragma omp parallel
    {
        std::string text;
#pragma omp single copyprivate(text)
        text = "a string too long to be stored in place";
#pragma omp task firstprivate(text) shared(length) depend(inout : length)
        {
#pragma omp critical(lengths)
            length += text.size();
        }
#pragma omp taskwait
    }
    return length;
}

long nested() {
    long double count = 0;
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
#pragma omp parallel num_threads(2)
#pragma omp atomic
    count += omp_get_level();
    return count;
}

long exceptions_and_cancellation() {
    long caught = 0;
    omp_nest_lock_t lock;
    omp_init_nest_lock(&lock);
#pragma omp parallel
    {
        try {
            throw std::runtime_error("inside a region");
        } catch (const std::exception &) {
            omp_set_nest_lock(&lock);
            omp_set_nest_lock(&lock);
            caught += omp_test_nest_lock(&lock);
            for (int turn = 0; turn < 3; turn++) omp_unset_nest_lock(&lock);
        }
#pragma omp for schedule(dynamic)
        for (int i = 0; i < 100; i++) {
#pragma omp cancel for
#pragma omp atomic
            caught += 1000;
        }
    }
    return caught;
}

long forked() {
    if (fork() == 0) {
        int threads = 0;
        // libgomp's other threads are gone in a child.
#pragma omp parallel num_threads(1)
        threads = omp_get_num_threads();
        _exit(40 + threads);
    }
    int status;
    wait(&status);
    return WEXITSTATUS(status);
}

int main() {
    omp_set_num_threads(3);
    for (auto construct : {loops, task_reductions, copied_objects, nested, exceptions_and_cancellation, forked})
        std::printf("%ld\n", construct());
}
