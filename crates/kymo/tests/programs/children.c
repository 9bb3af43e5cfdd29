/* children HOW: burns 0.2 s before a child, 0.2 s in it, and 0.2 s after it. */
#define _GNU_SOURCE
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

enum { CHILD_CODE = 3 };

FRAME void before_child(void) { burn(0.2); }
FRAME void after_child(void) { burn(0.2); }

FRAME int in_child(void) {
    burn(0.2);
    return CHILD_CODE;
}

static int run_child(const char *how, char *self) {
    char *arguments[] = {self, "child", NULL}, *nothing[] = {NULL}, command[4096];
    snprintf(command, sizeof command, "'%s' child", self);
    pid_t child = 0;
    if (!strcmp(how, "system")) return system(command);
    if (!strcmp(how, "popen")) return pclose(popen(command, "r"));
    if (!strcmp(how, "fork") && (child = fork()) == 0) _exit(in_child());
    if (!strcmp(how, "exec") && (child = fork()) == 0) _exit(execl(self, self, "child", NULL));
    if (!strcmp(how, "vfork") && (child = vfork()) == 0) _exit(execv(self, arguments));
    if (!strcmp(how, "cleared") && (child = fork()) == 0) _exit(execve(self, arguments, nothing));
    if (!strcmp(how, "posix_spawn")) CHECK(posix_spawn(&child, self, NULL, NULL, arguments, environ) == 0);
    if (!strcmp(how, "posix_spawn_cleared")) CHECK(posix_spawn(&child, self, NULL, NULL, arguments, nothing) == 0);
    int status;
    CHECK(child > 0 && wait(&status) == child && wait(NULL) == -1);
    return status;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    if (!strcmp(argv[1], "child")) return in_child();
    before_child();
    int status = run_child(argv[1], argv[0]);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == CHILD_CODE);
    after_child();
    puts("done");
}
