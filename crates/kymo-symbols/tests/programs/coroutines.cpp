// Coroutines, whose bodies compilers move into functions of their own. Each is resumed once, from main.
#include <coroutine>
#include <initializer_list>

#include "here.h"

struct Task {
    struct promise_type {
        Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        std::suspend_never final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
    std::coroutine_handle<> handle;
};

#define APART __attribute__((noinline))

APART Task produce(int) {
    here("int");
    co_return;
}

APART Task produce(double) {
    here("double");
    co_return;
}

static APART Task hidden(long) {
    here("static");
    co_return;
}

template <class T> APART Task convert(const char *label) {
    here(label);
    co_return;
}

namespace mesh {
template <class T> APART Task walk(const char *label) {
    here(label);
    co_return;
}
} // namespace mesh

int main(int argc, char **) {
    auto lambda = []() APART -> Task {
        here("lambda");
        co_return;
    };
    for (Task task : {produce(argc), produce(1.0 * argc), hidden(argc), convert<int>("convert"),
                      mesh::walk<int>("walk_int"), mesh::walk<char>("walk_char"), lambda()}) {
        task.handle.resume();
    }
}
