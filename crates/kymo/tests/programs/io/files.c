/* I/O whose totals are the sizes of the files that it leaves. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/uio.h>

#include "../scenario.h"

static char buffer[8192];
/* Hidden from the compiler, so that a fortified build keeps its checks. */
static volatile size_t ten = 10;

static int create(const char *path) { return open(path, O_RDWR | O_CREAT | O_TRUNC, 0640); }

static void put(int file, size_t bytes) { CHECK(write(file, buffer, bytes) == (ssize_t)bytes); }

static void posix(void) {
    struct iovec parts[] = {{buffer, 4}, {buffer, 6}};
    errno = EDOM;
    int file = create("data");
    put(file, 10);
    CHECK(writev(file, parts, 2) == 10 && pwrite(file, buffer, 10, 20) == 10 && pwritev(file, parts, 2, 30) == 10);
    CHECK(fsync(file) == 0 && fdatasync(file) == 0 && lseek(file, 0, SEEK_SET) == 0);
    CHECK(read(file, buffer, ten) == 10 && readv(file, parts, 2) == 10 && pread(file, buffer, ten, 35) == 5);
    CHECK(close(file) == 0 && errno == EDOM);
    CHECK(open("absent", O_RDONLY) == -1 && errno == ENOENT && read(file, buffer, 1) == -1 && errno == EBADF);
}

static void streams(void) {
    FILE *file = fopen("data", "w+");
    for (int line = 0; line < 3000; line++) fprintf(file, "%d %g\n", line, line / 4.0);
    CHECK(fputs("first\nsecond\n", file) >= 0 && fputc('x', file) == 'x' && fwrite_unlocked(buffer, 5, 1000, file));
    rewind(file);
    int number;
    double quarter;
    for (int line = 0; line < 3000; line++) CHECK(fscanf(file, "%d %lf ", &number, &quarter) == 2 && number == line);
    char *line = NULL;
    size_t room = 0;
    CHECK(fgets(buffer, ten, file) && getline(&line, &room, file) == 7 && ungetc(getc(file), file) == 'x');
    while (fread(buffer, 1, ten, file) > 0) {}
    CHECK(fclose(file) == 0);

    FILE *memory = open_memstream(&line, &room);
    CHECK(fprintf(memory, "%d", number) == 4 && fclose(memory) == 0);
    printf("%d %.2f %s %d %d %d %d\n", number, quarter, line, 1, 2, 3, 4);
    puts("done");
}

static void reuse(void) {
    int first = create("one"), ends[2];
    put(first, 1);
    close(first);
    CHECK(pipe(ends) == 0 && ends[0] == first);
    put(ends[1], 9);
    CHECK(read(ends[0], buffer, 9) == 9);
    CHECK(dup2(create("two"), ends[1]) == ends[1]);
    put(ends[1], 2);
    CHECK(close_range(3, 8, 0) == 0);
    FILE *stream = fdopen(create("three"), "w");
    fputs("333", stream);
    fputs("4444", freopen("four", "w", stream));
    int shared = create("five");
    put(shared, 2);
    in_child(put(shared, 3));
    put(9, 6);
}

static void *read_for_ever(void *ends) { return (void *)read(*(int *)ends, buffer, 1); }

static void cancelled(void) {
    int ends[2];
    pthread_t thread;
    void *result;
    CHECK(pipe(ends) == 0 && pthread_create(&thread, NULL, read_for_ever, ends) == 0);
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

static void put_in_handler(int signal) { put(create("data"), signal); }

static void killed(void) {
    signal(SIGUSR1, put_in_handler);
    raise(SIGUSR1);
    raise(SIGKILL);
}

static void inlined(void) {
    for (int count = 0; count < 100; count++) putc_unlocked('.', stdout);
}

int main(int argc, char **argv) {
    SCENARIO(posix);
    SCENARIO(streams);
    SCENARIO(reuse);
    SCENARIO(cancelled);
    SCENARIO(killed);
    SCENARIO(inlined);
}
