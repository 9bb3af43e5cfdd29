/* struck_in_append before|after|full SECONDS: burns that long, and then has the kernel strike the next append of a chunk:
   with a kill just before or after it, or with a full disk. It keeps printing its CPU time. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "../wander.h"

static void strike(unsigned call, unsigned action) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof filter / sizeof *filter, filter}) == 0);
}

FRAME void committed(double seconds) { wander(seconds); }

int main(int argc, char **argv) {
    CHECK(argc == 3);
    committed(atof(argv[2]));
    /* A lone thread appends by itself, and closes the file before it empties the chunk's slot. */
    if (!strcmp(argv[1], "before")) strike(SYS_writev, SECCOMP_RET_KILL_PROCESS);
    if (!strcmp(argv[1], "after")) strike(SYS_close, SECCOMP_RET_KILL_PROCESS);
    if (!strcmp(argv[1], "full")) strike(SYS_writev, SECCOMP_RET_ERRNO | ENOSPC);
    for (int turn = 0; turn < 200; turn++) {
        printf("%f\n", thread_seconds());
        fflush(stdout);
        wander(0.005);
    }
}
