// Templates whose parameter packs are empty.
#include "here.h"

template <class... Types> struct List {};

template <class First, class... Rest> void last(First, const Rest &...) { here("last"); }
template <class... Rest, class Final> void leading(List<Rest...>, Final) { here("leading"); }
template <class... Rest> void only(Rest &&...) { here("only"); }

int main() {
    last(List<int>());
    leading(List<>(), &here);
    only();
}
