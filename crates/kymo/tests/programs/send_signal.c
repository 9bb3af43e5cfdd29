/* send_signal NUMBER VALUE PID...: signals each in turn, by `kill` if VALUE is 0 and else by `sigqueue`. */
#include <signal.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int number = atoi(argv[1]);
    union sigval value = {.sival_int = atoi(argv[2])};
    for (int index = 3; index < argc; index++) {
        pid_t pid = atoi(argv[index]);
        if (value.sival_int ? sigqueue(pid, number, value) : kill(pid, number)) return 1;
    }
}
