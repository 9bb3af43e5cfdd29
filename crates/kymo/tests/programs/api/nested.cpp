// The same regions as regions.c's `nested`. Each inner one ends by an exception.
#include <collectorAPI.h>
extern "C" {
#include <kymo.h>
}

#include "../scenario.h"

int main() {
    kymo::Region outer("outer");
    for (int step = 0; step < 3; step++) {
        try {
            kymo::Region inner(std::string("in") + "ner");
            nap(10);
            throw step;
        } catch (int) {
        }
    }
    kymo_mark("done");
}
