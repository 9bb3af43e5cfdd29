// Templates and exceptions. "runs N" gives a line's true count.
template <typename T>
static T twice(T value) {
  return value + value;  // runs 13
}

static void reject_thirds(int n) {
  if (n % 3 == 0)
    throw n;  // runs 3
}

int main() {
  double sum = twice(0.5);
  for (int n = 0; n < 9; n++) {
    try {
      reject_thirds(n);  // runs 9
      sum += twice(n);   // runs 6
      sum += twice(1L);  // runs 6
    } catch (int) {
      sum--;  // runs 3
    }
  }
  return sum < 0;
}
