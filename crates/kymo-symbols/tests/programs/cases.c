/* A dense switch of six cases. It needs no header, so it builds for any processor. */

void report(int value), skip(void), stop(void), retry(long delay), reset(void), flush(void);

void choose(unsigned choice) {
    switch (choice) {
    case 0: report(7); break;
    case 1: skip(); break;
    case 2: stop(); break;
    case 3: retry(100); break;
    case 4: reset(); break;
    case 5: flush(); break;
    }
}
