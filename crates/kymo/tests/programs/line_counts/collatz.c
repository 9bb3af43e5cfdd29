// A shared library for branches.c.
int collatz_steps(long n) {
  int steps = 0;  // runs 1
  while (n != 1) {
    if (n % 2)
      n = 3 * n + 1;  // runs 41
    else
      n /= 2;  // runs 70
    steps++;
  }
  return steps;
}
