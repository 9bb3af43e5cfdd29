// Burns 0.2 s in a member of a class template.
#include "burn.h"

namespace physics {
template <typename Number, int Dimensions> struct Grid {
    FRAME void sweep(Number seconds) { burn(seconds); }
};
} // namespace physics

int main() { physics::Grid<double, 3>().sweep(0.2); }
