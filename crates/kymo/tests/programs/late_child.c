/* late_child COMMAND...: exits at once. Its child waits for a file named `go`, and then runs the command. */
#define _GNU_SOURCE
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc < 2 || _Fork() != 0) return 0;
    for (int descriptor = 0; descriptor < 3; descriptor++) close(descriptor);
    for (int tries = 0; access("go", F_OK) != 0; tries++) {
        if (tries == 30000) return 1;
        usleep(2000);
    }
    execvp(argv[1], argv + 1);
    return 1;
}
