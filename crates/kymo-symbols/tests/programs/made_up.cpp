// Functions that the compiler writes, clones or renames.
#include "here.h"

#define APART __attribute__((noinline))

static int initialised = (here("initialiser"), 1);

struct Shape {
    virtual void draw() = 0;
};
struct Named {
    virtual void print() = 0;
};
struct Square : Shape, Named {
    void draw() override {}
    void print() override { here("thunk"); }
};

extern "C" __attribute__((target_clones("avx2", "sse4.2", "default"))) void dispatched() { here("target_clones"); }

static APART void specialised(int unused, const char *label) {
    (void)unused;
    here(label);
}

__attribute__((cold, noinline)) void rare() { here("rare"); }
APART void split(int count) {
    if (count) {
        rare();
        here("cold");
    }
}

int main(int argc, char **) {
    Square square;
    Named *volatile named = &square;
    named->print();
    dispatched();
    specialised(argc, "constant");
    split(argc);
    return initialised - 1;
}
