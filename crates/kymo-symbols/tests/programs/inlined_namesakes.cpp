// Inlined functions that minimal debug information gives one name, and no line.
#include "here.h"

#define INLINED __attribute__((always_inline))

struct Row {
    static INLINED void clear() { here("row"); }
};
struct Column {
    static INLINED void clear() { here("column"); }
};

int main() {
    auto first = [](const char *label, bool is_long) INLINED {
        if (is_long) {
            here("early");
        }
        here(label);
    };
    auto second = []() INLINED { here("second"); };
    first("long", true);
    first("short", false);
    second();
    Row::clear();
    Column::clear();
}
