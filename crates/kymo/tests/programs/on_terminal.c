/* on_terminal COMMAND...: runs signal_log's command on a new terminal, types Ctrl-C once it is ready, and sends
 * SIGRTMAX once that has arrived. Prints what the terminal showed. */
#define _GNU_SOURCE
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int terminal, status;
    pid_t child = argc > 1 ? forkpty(&terminal, NULL, NULL, NULL) : -1;
    if (child < 0) return 1;
    if (child == 0) return execvp(argv[1], argv + 1);
    FILE *screen = fdopen(terminal, "r");
    for (char line[256]; fgets(line, sizeof line, screen);) {
        fputs(line, stdout);
        if (strstr(line, "ready") && write(terminal, "\003", 1) != 1) return 1;
        if (strstr(line, "got")) kill(child, SIGRTMAX);
    }
    return waitpid(child, &status, 0) != child || status != 0;
}
