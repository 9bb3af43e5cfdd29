/* Closes every descriptor but the standard three, takes their numbers for its own files, and checks those. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "wander.h"

enum { LIMIT = 256 };

FRAME void before_closing(void) { wander(0.2); }
FRAME void after_closing(void) { wander(0.5); }

int main(void) {
    before_closing();
    closefrom(3);
    for (int expected = 3; expected < LIMIT; expected++) {
        char name[32];
        snprintf(name, sizeof name, "own%d", expected);
        CHECK(open(name, O_RDWR | O_CREAT | O_TRUNC, 0600) == expected && write(expected, "mine", 4) == 4);
    }
    after_closing();
    for (int descriptor = 3; descriptor < LIMIT; descriptor++) {
        struct stat file;
        CHECK(fstat(descriptor, &file) == 0 && file.st_size == 4 && lseek(descriptor, 0, SEEK_CUR) == 4);
    }
    puts("done");
}
