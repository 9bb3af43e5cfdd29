/* exec_chain COUNT: execs itself that many times, now and then with no environment. Each first tries a missing file. */
#include <errno.h>
#include <unistd.h>

#include "burn.h"

FRAME void after_failed_exec(double seconds) { burn(seconds); }

int main(int argc, char **argv) {
    CHECK(argc == 2);
    int remaining = atoi(argv[1]);
    CHECK(execl("./missing", "missing", NULL) == -1 && errno == ENOENT);
    after_failed_exec(remaining ? 0.0003 : 0.3);
    if (remaining == 0) return puts("done") < 0;
    char count[16], *arguments[] = {argv[0], count, NULL}, *nothing[] = {NULL};
    snprintf(count, sizeof count, "%d", remaining - 1);
    CHECK((remaining % 7 ? execv(argv[0], arguments) : execve(argv[0], arguments, nothing)) == 0);
}
