// One thread holds a lock again and again while another waits for it. The holder works as long without the lock.
#include <omp.h>

#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "planted.h"

constexpr int ROUNDS = 30;
constexpr double HELD_S = 0.02;

static std::atomic<int> taken, released;
static double waited_s;

FRAME void update_table() { work_for(HELD_S); }
FRAME void elsewhere() { work_for(HELD_S); }

template <typename Section> FRAME void holder(Section section) {
    for (int round = 1; round <= ROUNDS; round++) {
        section([&] {
            taken = round;
            update_table();
        });
        elsewhere();
        while (released < round) {}
    }
}

template <typename Section> FRAME void waiter(Section section) {
    for (int round = 1; round <= ROUNDS; round++) {
        while (taken < round) {}
        MEASURE(CLOCK_MONOTONIC, waited_s, section([] {}));
        released = round;
    }
}

template <typename Holds, typename Waits> static void on_two_threads(Holds holds, Waits waits) {
    std::thread other([&] { holder(holds); });
    waiter(waits);
    other.join();
}

template <typename Section> static void in_a_team(Section section) {
#pragma omp parallel num_threads(2)
    omp_get_thread_num() ? holder(section) : waiter(section);
}

static std::mutex table_mutex;
static std::shared_mutex table_lock;
static omp_lock_t team_lock;

static const auto exclusive = [](auto body) {
    std::unique_lock guard(table_lock); // writes
    body();
};
static const auto shared = [](auto body) {
    std::shared_lock guard(table_lock); // reads
    body();
};

static void mutex() {
    auto section = [](auto body) {
        std::lock_guard guard(table_mutex); // mutex
        body();
    };
    on_two_threads(section, section);
}

static void writer() { on_two_threads(exclusive, shared); }
static void reader() { on_two_threads(shared, exclusive); }

static void critical() {
    in_a_team([](auto body) {
#pragma omp critical
        body();
    });
}

static void named() {
    in_a_team([](auto body) {
#pragma omp critical(table)
        body();
    });
}

static void lock() {
    omp_init_lock(&team_lock);
    in_a_team([](auto body) {
        omp_set_lock(&team_lock); // team
        body();
        omp_unset_lock(&team_lock);
    });
}

static void uncontended() {
    for_cpu_seconds(0.2) std::lock_guard guard(table_mutex);
}

int main(int argc, char **argv) {
    SCENARIO(mutex);
    SCENARIO(writer);
    SCENARIO(reader);
    SCENARIO(critical);
    SCENARIO(named);
    SCENARIO(lock);
    SCENARIO(uncontended);
    tell("waited", waited_s);
    tell("waits", ROUNDS);
}
