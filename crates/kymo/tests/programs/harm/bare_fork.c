/* bare_fork SCENARIO: makes 1,000 instrumented calls beside a child that makes many more, and that no fork handler has
 * run in. */
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>

#include "../scenario.h"

FRAME void in_both(void) {}
FRAME void in_child_only(void) {}

static int child(void *unused) {
    for (int call = 0; call < 100000; call++) {
        in_both();
        in_child_only();
    }
    return 0;
}

static pid_t system_call(void) {
    pid_t pid = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (pid == 0) _exit(child(NULL));
    return pid;
}

static pid_t clone_with(int flags) {
    static char stack[256 << 10] __attribute__((aligned(16)));
    return clone(child, stack + sizeof stack, flags | SIGCHLD, NULL);
}

int main(int argc, char **argv) {
    int status;
    for (int call = 0; call < 500; call++) in_both();
    pid_t pid = !strcmp(argv[1], "system_call") ? system_call() : clone_with(strcmp(argv[1], "shared") ? 0 : CLONE_VM);
    for (int call = 0; call < 500; call++) in_both();
    CHECK(waitpid(pid, &status, 0) == pid && status == 0);
    puts("done");
}
