/* Each function has one loop, and its name begins with what that loop's iterations are. Built without vectorisation. */

void independent_scale(long n, double *y, const double *x, double a) {
    for (long i = 0; i < n; i++) y[i] += a * x[i];
}

void independent_stencil(int n, double *restrict y, const double *restrict x) {
    for (int i = 1; i < n - 1; i++) y[i] = (x[i - 1] + x[i] + x[i + 1]) / 3;
}

void independent_backwards(long n, float *x) {
    for (long i = n - 1; i >= 0; i--) x[i] = x[i] * x[i] + 1;
}

void independent_shift(long n, double *x) {
    for (long i = 0; i < n; i++) x[i] = x[i + 4] * 3;
}

double reduction_dot(long n, const double *x, const double *y) {
    double sum = 0;
    for (long i = 0; i < n; i++) sum += x[i] * y[i];
    return sum;
}

double reduction_integral(int n, double step) {
    double sum = 0;
    for (int i = 0; i < n; i++) sum += 4 / (1 + (i | 1) * step);
    return sum;
}

double recurrence_linear(long n, double x) {
    for (long i = 0; i < n; i++) x = x * 1.0000001 + 1e-9;
    return x;
}

double recurrence_horner(long n, const double *coefficients, double x) {
    double value = 0;
    for (long i = 0; i < n; i++) value = value * x + coefficients[i];
    return value;
}

void recurrence_running_total(long n, double *y, const double *x) {
    double total = 0;
    for (long i = 0; i < n; i++) y[i] = total += x[i];
}

void recurrence_in_memory(long n, double *x, const double *y) {
    for (long i = 5; i < n; i++) x[i] = x[i - 5] * y[i];
}

void recurrence_volatile(long n, volatile double *sum, const double *x) {
    for (long i = 0; i < n; i++) *sum += x[i];
}

double recurrence_random(long n, unsigned long state) {
    double sum = 0;
    for (long i = 0; i < n; i++) {
        state = state * 6364136223846793005u + 1;
        sum += (int)(state >> 40);
    }
    return sum;
}

struct node {
    struct node *next;
    double value;
};

double recurrence_list(const struct node *node) {
    double sum = 0;
    for (; node; node = node->next) sum += node->value;
    return sum;
}

double scattered_indirect(long n, const double *x, const int *index) {
    double sum = 0;
    for (long i = 0; i < n; i++) sum += x[index[i]];
    return sum;
}

void scattered_column(long n, double *x) {
    for (long i = 0; i < n; i++) x[i * n] *= 3;
}

void scattered_field(long n, struct node *nodes) {
    for (long i = 0; i < n; i++) nodes[i].value *= 3;
}

double transform(double);

void irregular_call(long n, double *x) {
    for (long i = 0; i < n; i++) x[i] = transform(x[i]) * 3;
}

void irregular_branch(long n, double *x, double *y) {
    for (long i = 0; i < n; i++)
        if (x[i] > 1) y[i] /= x[i];
}

const double *irregular_search(const double *x) {
    while (*x * 3 < 1) x++;
    return x;
}
