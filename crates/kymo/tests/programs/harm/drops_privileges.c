/* drops_privileges SCENARIO: as root, becomes another user, checks that no thread has stayed behind, and works. */
#define _GNU_SOURCE
#include <glob.h>

#include "../scenario.h"
#include "../wander.h"

enum { NOBODY = 65534 };

FRAME void work(void) { wander(0.5); }

static void check_every_thread(const char *format) {
    glob_t threads;
    CHECK(glob("/proc/self/task/*/status", 0, NULL, &threads) == 0);
    for (char **path = threads.gl_pathv; *path; path++) {
        FILE *status = fopen(*path, "r");
        char line[256];
        int effective = 0;
        while (fgets(line, sizeof line, status)) sscanf(line, format, &effective);
        CHECK(effective == NOBODY);
        fclose(status);
    }
}

static void effective(void) { CHECK(setegid(NOBODY) == 0 && seteuid(NOBODY) == 0); }

static void for_good(void) { CHECK(setgid(NOBODY) == 0 && setuid(NOBODY) == 0 && setuid(0) != 0); }

int main(int argc, char **argv) {
    SCENARIO(effective);
    SCENARIO(for_good);
    check_every_thread("Uid: %*d %d");
    check_every_thread("Gid: %*d %d");
    work();
    puts("done");
}
