/* A function whose code the loader chooses, by calling its resolver. */

static int add_plainly(int value) { return value + 1; }
static int (*choose_add(void))(int) { return add_plainly; }
int add(int) __attribute__((ifunc("choose_add"), visibility("hidden")));

int add_twice(int value) { return add(add(value)); }
