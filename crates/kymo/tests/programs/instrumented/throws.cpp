// Exceptions that pass through instrumented frames, with a sleep after each.
#include "../scenario.h"

namespace mesh {

template <typename Error> FRAME void fail(int depth) {
    if (depth == 1) throw Error();
    if (depth > 1) fail<Error>(depth - 1);
}

FRAME void recover() { nap(10); }

FRAME void refine() {
    for (int step = 0; step < 4; step++) {
        try {
            fail<int>(5);
        } catch (int) {
        }
        recover();
    }
}

}  // namespace mesh

int main() { mesh::refine(); }
