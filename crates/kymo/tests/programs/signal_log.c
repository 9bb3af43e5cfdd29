/* signal_log [own-group]: prints each signal that it gets, with any value, until SIGRTMAX. Job control stops it. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "own-group") == 0) setpgid(0, 0);
    sigset_t logged;
    sigfillset(&logged);
    sigdelset(&logged, SIGTSTP);
    sigdelset(&logged, SIGURG);
    sigprocmask(SIG_SETMASK, &logged, NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("%d ready\n", getpid());
    for (;;) {
        siginfo_t info;
        int number = sigwaitinfo(&logged, &info);
        if (number == SIGRTMAX) return 0;
        if (number < 0) continue;
        if (info.si_code == SI_QUEUE)
            printf("got %d with %d\n", number, info.si_value.sival_int);
        else
            printf("got %d\n", number);
    }
}
