/* host STEP...: loads libraries in several ways, calls them, and changes their files.
 *
 * open LIBRARY       dlopen                    call FUNCTION     of the last library, or of one that is linked
 * deep LIBRARY       with RTLD_DEEPBIND        hand_over         blocks that the library frees
 * deep_lazy LIBRARY  and with lazy binding     work              in the host itself
 * apart LIBRARY      dlmopen                   remove FILE, rename FROM TO, overwrite FROM TO, chdir DIRECTORY
 * memory LIBRARY     from a memfd, then closed close, fork (the child does the rest), pause, die
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "../scenario.h"

static void *library = RTLD_DEFAULT;

static FRAME void host_work(void) { burn(0.06); }

static void copy(const char *from, int to) {
    int source = open(from, O_RDONLY);
    CHECK(sendfile(to, source, NULL, 1 << 30) > 0 && close(source) == 0);
}

static void *open_from_memory(const char *path) {
    char link[64];
    int file = memfd_create("unpacked", 0);
    copy(path, file);
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    void *opened = dlopen(link, RTLD_NOW);
    close(file);
    return opened;
}

static void *find(const char *name) {
    void *function = dlsym(library, name);
    CHECK(function);
    return function;
}

static FRAME void hand_over(void) {
    void (*release)(void *) = find("plugin_release");
    for (int index = 0; index < 20; index++) release(malloc(100000 + 1000 * index));
}

static void go_on_in_child(void) {
    int status;
    pid_t child = fork();
    if (child != 0) _exit(waitpid(child, &status, 0) != child || status != 0);
}

int main(int argc, char **argv) {
    for (char **word = argv + 1; *word; word++) {
        const char *step = *word;
#define IS(name) (strcmp(step, name) == 0)
        if (IS("open")) CHECK(library = dlopen(*++word, RTLD_NOW));
        else if (IS("deep")) CHECK(library = dlopen(*++word, RTLD_NOW | RTLD_DEEPBIND));
        else if (IS("deep_lazy")) CHECK(library = dlopen(*++word, RTLD_LAZY | RTLD_DEEPBIND));
        else if (IS("apart")) CHECK(library = dlmopen(LM_ID_NEWLM, *++word, RTLD_LAZY));
        else if (IS("memory")) CHECK(library = open_from_memory(*++word));
        else if (IS("close")) CHECK(dlclose(library) == 0);
        else if (IS("call")) ((void (*)(void))find(*++word))();
        else if (IS("hand_over")) hand_over();
        else if (IS("work")) host_work();
        else if (IS("remove")) CHECK(unlink(*++word) == 0);
        else if (IS("rename")) CHECK(rename(word[1], word[2]) == 0 && (word += 2));
        else if (IS("overwrite")) copy(word[1], open(word[2], O_WRONLY | O_TRUNC)), word += 2;
        else if (IS("chdir")) CHECK(chdir(*++word) == 0);
        else if (IS("fork")) go_on_in_child();
        else if (IS("die")) raise(SIGKILL);
        else if (IS("pause")) nap(400);
        else CHECK(!"a known step");
    }
}
