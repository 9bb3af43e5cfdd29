/* A small binary with an inlined function, branches and a table of jumps, for an experiment to archive. */
int sink(int value);

static inline int twice(int value) { return sink(value) + sink(value + 1); }

int choose(int which) {
    switch (which) {
    case 0: return twice(1);
    case 1: return sink(7);
    case 2: return sink(9) + 1;
    case 3: return sink(2) * 3;
    case 4: return sink(5) - 4;
    default: return 0;
    }
}
