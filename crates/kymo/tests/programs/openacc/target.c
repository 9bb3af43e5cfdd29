/* OpenMP offload. */
static float a[10000];

int main(void) {
#pragma omp target map(tofrom : a) /* TARGET */
    a[0] = 1;
}
