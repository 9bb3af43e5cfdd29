// Dies of SIGKILL, with its whole job, in the middle of a loop. "runs N" gives a line's true count.
#include <signal.h>

static int sum;

static void step(int i) {
  if (i == 1000)
    kill(0, SIGKILL);  // runs 1
}

int main(void) {
  for (int i = 0; i < 5000; i++) {
    sum += 1;  // runs 1001
    step(i);   // runs 1001
    sum += 2;  // runs 1000
  }
  return 0;  // runs 0
}
