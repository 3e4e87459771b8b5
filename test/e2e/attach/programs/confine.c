// confine STEP... -- COMMAND: confines itself as a service manager or a container runtime would,
// and becomes the command.
#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/attach/attach_calls.h"

enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1, NOT_SUPPORTED = 77 };

static void require(int result, const char *what)
{
    if (result < 0) {
        perror(what);
        exit(99);
    }
}

// Names that this libseccomp or processor lacks are passed over, as systemd does.
static void add_calls(scmp_filter_ctx filter, uint32_t action, char *names)
{
    for (const char *name; (name = strsep(&names, ","));)
        seccomp_rule_add(filter, action, seccomp_syscall_resolve_name(name), 0);
}

static void load(scmp_filter_ctx filter)
{
    require(seccomp_load(filter), "seccomp_load");
    seccomp_release(filter);
}

static void filter_calls(uint32_t action, char *names, uint32_t otherwise)
{
    scmp_filter_ctx filter = seccomp_init(otherwise);

    add_calls(filter, action, names);
    load(filter);
}

// Docker's default has this shape: several processors, errors, and rules about arguments.
static void filter_as_docker(char *names)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));

    seccomp_arch_add(filter, SCMP_ARCH_X86);
    seccomp_arch_add(filter, SCMP_ARCH_X32);
    add_calls(filter, SCMP_ACT_ALLOW, names);
    seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_NE, AF_VSOCK));
    seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1,
                     SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWNS | CLONE_NEWUSER, 0));
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
    load(filter);
}

static void allow_forms(scmp_filter_ctx filter, const struct call_form *forms, unsigned count)
{
    for (const struct call_form *form = forms; form < forms + count; form++) {
        struct scmp_arg_cmp rules[4];
        unsigned rule_count = 0;

        for (unsigned i = 0; i < 4; i++)
            if (form->arguments[i])
                rules[rule_count++] =
                    SCMP_CMP(i, SCMP_CMP_EQ, form->arguments[i] & ~CONSTANT_ARGUMENT);
        require(seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, form->number, rule_count, rules),
                form->name);
    }
}

// Allows the named calls, and the very forms that heaptap says it makes.
static void filter_unlisted(char *names)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);

    add_calls(filter, SCMP_ACT_ALLOW, names);
    allow_forms(filter, CALL_FORMS, CALL_FORM_COUNT);
    allow_forms(filter, LOADING_FORMS, LOADING_FORM_COUNT);
    load(filter);
}

// systemd's MemoryDenyWriteExecute, but fatal, so that a mere try shows.
static void filter_writable_code(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

    seccomp_rule_add(filter, SCMP_ACT_KILL_PROCESS, SCMP_SYS(mmap), 1,
                     SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC | PROT_WRITE, PROT_EXEC | PROT_WRITE));
    seccomp_rule_add(filter, SCMP_ACT_KILL_PROCESS, SCMP_SYS(mprotect), 1,
                     SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, PROT_EXEC));
    load(filter);
}

// Leaves nothing mounted but the folder, read-only, and its /proc.
static void enter_root(const char *folder)
{
    struct statvfs system;

    require(statvfs(folder, &system), folder);
    unsigned long locked = system.f_flag & (MS_NOSUID | MS_NODEV);
    require(mount(folder, folder, NULL, MS_BIND, NULL), "bind");
    require(mount(NULL, folder, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | locked, NULL), "remount");
    require(chdir(folder), "chdir");
    require(mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL), "proc");
    require((int)syscall(SYS_pivot_root, ".", "."), "pivot_root");
    require(umount2(".", MNT_DETACH), "umount");
    require(chdir("/"), "chdir");
}

static void take_step(char *step)
{
    const char *name = strsep(&step, "=");

    if (strcmp(name, "forbid") == 0)
        filter_calls(SCMP_ACT_KILL_PROCESS, step, SCMP_ACT_ALLOW);
    else if (strcmp(name, "allow") == 0)
        filter_calls(SCMP_ACT_ALLOW, step, SCMP_ACT_KILL_PROCESS);
    else if (strcmp(name, "listed") == 0)
        filter_unlisted(step);
    else if (strcmp(name, "docker") == 0)
        filter_as_docker(step);
    else if (strcmp(name, "mdwe-filter") == 0)
        filter_writable_code();
    else if (strcmp(name, "root") == 0 && step)
        enter_root(step);
    else if (strcmp(name, "mdwe-prctl") != 0 || prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0) < 0)
        exit(NOT_SUPPORTED);
}

int main(int argc, char **argv)
{
    int next = 1;

    for (; next < argc - 1 && strcmp(argv[next], "--") != 0; next++)
        take_step(argv[next]);
    require(execvp(argv[next + 1], argv + next + 1), argv[next + 1]);
}
