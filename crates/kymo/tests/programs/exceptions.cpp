// Two threads throw and catch, so that samples land inside the C++ runtime's own unwinder.
#include <stdexcept>
#include <thread>

#include "burn.h"

FRAME void throw_from(int depth) {
    if (depth == 0) throw std::runtime_error("expected");
    throw_from(depth - 1);
}

FRAME void throw_and_catch() {
    while (thread_seconds() < 0.4) {
        int caught = 0;
        for (int depth = 0; depth < 20; depth++) {
            try {
                throw_from(depth);
            } catch (const std::runtime_error &) {
                caught++;
            }
        }
        CHECK(caught == 20);
    }
}

int main() {
    std::thread first(throw_and_catch), second(throw_and_catch);
    first.join();
    second.join();
    puts("done");
}
