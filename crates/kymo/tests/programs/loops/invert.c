/* One loop, with no header, so that any cross compiler builds it. */
void invert(long n, double *x) {
    for (long i = 0; i < n; i++) x[i] = 1 / x[i]; // invert
}
