/* A library with no constants, which would share a page with its unwind tables. */
void work(long turns) {
    for (volatile long left = turns; left > 0; left--) {}
}
