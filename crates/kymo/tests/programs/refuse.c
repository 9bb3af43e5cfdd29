/* refuse WHAT PROGRAM...: runs a program as on a system that lacks shared_mmap, second_mapping, or a system call. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "burn.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))

/* Fails the call where those bits of its fourth argument that are in `mask` equal `flags`. */
static void refuse(unsigned call, unsigned mask, unsigned flags, unsigned error) {
    struct sock_filter filter[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 4),
        LOAD(args[3]),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, flags, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof filter / sizeof *filter, filter}) == 0);
}

int main(int argc, char **argv) {
    CHECK(argc > 2);
    if (!strcmp(argv[1], "perf_event_open")) refuse(SYS_perf_event_open, 0, 0, EACCES);
    else if (!strcmp(argv[1], "fallocate")) refuse(SYS_fallocate, 0, 0, EOPNOTSUPP);
    else if (!strcmp(argv[1], "process_vm_readv")) refuse(SYS_process_vm_readv, 0, 0, EPERM);
    else if (!strcmp(argv[1], "close_range")) refuse(SYS_close_range, 0, 0, ENOSYS);
    else if (!strcmp(argv[1], "unshare")) refuse(SYS_unshare, 0, 0, EPERM);
    else if (!strcmp(argv[1], "shared_mmap")) refuse(SYS_mmap, MAP_TYPE, MAP_SHARED, ENODEV);
    else if (!strcmp(argv[1], "second_mapping")) refuse(SYS_mremap, MREMAP_DONTUNMAP, MREMAP_DONTUNMAP, EINVAL);
    else CHECK(!"a known call");
    CHECK(execvp(argv[2], argv + 2) == 0);
}
