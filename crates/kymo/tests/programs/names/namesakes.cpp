// Different functions of one name. Built with namesakes_other.cpp, which has a `helper` too.
#include "../burn.h"

void other_file();

// Each has its own length of time, so that no compiler folds them into one.
FRAME void apply(double) { burn(0.06); }
FRAME void apply(int count) {
    burn(0.03);
    apply(count * 1.0);
}

static FRAME void scale(const char *) { burn(0.031); }
static FRAME void scale(long) { burn(0.032); }

static FRAME void helper() { burn(0.033); }

FRAME void alone(int) { burn(0.034); }

FRAME int main(int argc, char **argv) {
    if (argc > 1) {
        apply(1.0);
        return 0;
    }
    apply(argc);
    scale(argv[0]);
    scale(argc);
    helper();
    other_file();
    alone(argc);
    return 0;
}
