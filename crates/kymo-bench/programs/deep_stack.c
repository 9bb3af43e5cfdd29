// deep_stack SECONDS: computes beneath 25 frames. Three are the C library's start-up and one is main.
// Each is a different function, so that each needs its own unwind rule.
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

__attribute__((noipa)) static void level_21(void) {
  for (int i = 0; i < 1000000; i++) sink += i;
}

#define LEVEL(this, next)                                 \
  __attribute__((noipa)) static void level_##this(void) { \
    volatile char frame[16 * this];                       \
    frame[0] = this;                                      \
    level_##next();                                       \
    sink += frame[0];                                     \
  }

LEVEL(20, 21) LEVEL(19, 20) LEVEL(18, 19) LEVEL(17, 18) LEVEL(16, 17)
LEVEL(15, 16) LEVEL(14, 15) LEVEL(13, 14) LEVEL(12, 13) LEVEL(11, 12)
LEVEL(10, 11) LEVEL(9, 10) LEVEL(8, 9) LEVEL(7, 8) LEVEL(6, 7)
LEVEL(5, 6) LEVEL(4, 5) LEVEL(3, 4) LEVEL(2, 3) LEVEL(1, 2)

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  while (clock() < atof(argv[1]) * CLOCKS_PER_SEC) level_1();
  return 0;
}
