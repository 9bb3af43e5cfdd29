// Every kind of branch, one statement a line. "runs N" gives a line's true count.
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>

int collatz_steps(long n);

static _Thread_local int sum;
static jmp_buf escape;

static int loops(int n) {
  if (n < 0)
    return -1;  // runs 2
  for (int i = 0; i < n; i++) {
    if (i == 3)
      continue;  // runs 8
    if (i == 7)
      break;  // runs 4
    sum += i;
    sum ^= 1;
  }
  while (n > 0) {
    n -= 3;
    if (n == 4)
      goto done;  // runs 2
  }
  do {
    n++;
  } while (n < 3);
  sum += n > 2 && sum > 10 ? 1 : 2;
done:
  sum++;
  return sum;
}

static void dense_switch(int n) {
  switch (n % 9) {
    case 0:
      sum += 1;
      break;
    case 1:
      break;  // runs 2
    case 2:
      sum += 2;
      __attribute__((fallthrough));
    case 3:
      sum += 3;  // runs 4
      break;
    case 4:
      return;
    case 5:
      sum += 5;
      break;
    case 20:
      sum += 20;  // runs 0
      break;
    default:
      sum += 6;
  }
  sum--;
}

static void sparse_switch(int n) {
  switch (n) {
    case 1:
      sum++;
      break;
    case 1000:
      abort();  // runs 0
    default:
      break;
  }
}

static int recursive(int n) {
  if (n < 2)
    return n;
  int left = recursive(n - 1);
  int right = recursive(n - 2);
  return left + right;  // runs 88
}

void never_called(void) {
  sum = 0;  // runs 0
}

static void give_up_on_odd(int n) {
  if (n % 2)
    longjmp(escape, 1);
}

static void attempt(int n) {
  if (setjmp(escape))  // runs 7, and gcov leaves out the second returns
    return;
  give_up_on_odd(n);  // runs 5
  sum++;              // runs 3
}

static void *worker(void *unused) {
  for (int i = 0; i < 20000; i++) {
    if (i % 4 == 0)
      sum++;  // runs 15000
  }
  return unused;
}

static void leave(void) {
  if (sum)
    exit(0);
}

int main(void) {
  pthread_t threads[3];
  for (int i = 0; i < 3; i++)
    pthread_create(&threads[i], NULL, worker, NULL);
  for (int n = -2; n < 10; n++)
    loops(n);
  for (int n = 4; n < 10; n += 3)
    loops(n == 4 ? 0 : n == 7 ? 10 : n);
  loops(11);
  for (int n = 0; n < 18; n++) {
    dense_switch(n);
    sparse_switch(n);
  }
  for (int n = 0; n < 5; n++)
    attempt(n);
  sum += recursive(10);
  sum += collatz_steps(27);
  for (int i = 0; i < 3; i++)
    pthread_join(threads[i], NULL);
  leave();  // runs 1
  sum++;    // runs 0
  if (sum)
    abort();
  return 1;
}
