/* Loops of many shapes, for comparing their widths with what the compiler reports. Each loop's statement has a line of
   its own, and no header is needed, so any cross compiler builds it. */

void scale(long n, double *restrict y, const double *restrict x, double a) {
    for (long i = 0; i < n; i++)
        y[i] += a * x[i];
}

void may_overlap(int n, float *y, const float *x) {
    for (int i = 0; i < n; i++)
        y[i] = x[i] / (y[i] + 1);
}

int add_integers(int n, const int *x) {
    int sum = 0;
    for (int i = 0; i < n; i++)
        sum += x[i] * 3;
    return sum;
}

void fill(long n, double *y, double value) {
    for (long i = 0; i < n; i++)
        y[i] = value;
}

void mask(long n, unsigned *restrict y, const unsigned *restrict x) {
    for (long i = 0; i < n; i++)
        y[i] ^= x[i];
}

void widen(long n, double *restrict y, const float *restrict x) {
    for (long i = 0; i < n; i++)
        y[i] = 2.5 * x[i];
}

void smooth(int n, double out[restrict n][n], const double in[restrict n][n]) {
    for (int i = 1; i < n - 1; i++)
        for (int j = 1; j < n - 1; j++)
            out[i][j] = 0.25 * (in[i - 1][j] + in[i + 1][j] + in[i][j - 1] + in[i][j + 1]);
}

double simd_sum(long n, const double *x) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (long i = 0; i < n; i++) sum += x[i] * x[i];
    return sum;
}

static inline void halve(int n, float *x) {
    for (int i = 0; i < n; i++)
        x[i] *= 0.5f;
}

void halve_rows(int rows, int n, float **x) {
    for (int row = 0; row < rows; row++)
        halve(n, x[row]);
}

double iterate(long n, double x) {
    for (long i = 0; i < n; i++)
        x = x * 0.99 + 0.01;
    return x;
}

void running_total(long n, double *x) {
    for (long i = 1; i < n; i++)
        x[i] += x[i - 1];
}

double transform(double);

void with_call(long n, double *x) {
    for (long i = 0; i < n; i++)
        x[i] = -transform(x[i]) * 2;
}

long first_negative(long n, const double *x) {
    for (long i = 0; i < n; i++)
        if (x[i] < 0)
            return i;
    return -1;
}
