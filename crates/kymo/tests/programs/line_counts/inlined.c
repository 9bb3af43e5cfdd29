// One function inlined in three places, and one whose last act is the hook. "runs N" gives a line's true count.
static volatile int sum, trips = 10;

static inline __attribute__((always_inline)) void add(int n) {
  sum += n;  // runs 21
}

__attribute__((noinline)) void add_if_odd(int n) {
  if (n % 2)
    sum += n;  // runs 5
}

int main(void) {
  add(7);  // runs 1
  for (int i = 0; i < trips; i++) {
    add(i), add(1);  // runs 10
    add_if_odd(i);   // runs 10
  }
  return 0;
}
