// Runs a command under a policy like a sandbox's: it may not make a single page writable.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ALLOW_UNLESS(field, value)                                            \
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field)), \
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0),                     \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

int main(int argc, char **argv)
{
    struct sock_filter rules[] = {
        ALLOW_UNLESS(nr, SYS_mprotect),
        ALLOW_UNLESS(args[1], getpagesize()),
        ALLOW_UNLESS(args[2], PROT_READ | PROT_WRITE),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
    };
    struct sock_fprog policy = {sizeof rules / sizeof *rules, rules};

    if (argc < 2 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &policy))
        return 125;
    return execv(argv[1], &argv[1]);
}
