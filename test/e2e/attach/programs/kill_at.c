// Runs a command, and sends SIGKILL to one of its processes just before a given system call.
//
//   kill_at NAME NUMBER[:CALL,...] COMMAND...
//
// It counts the calls of the processes named NAME, but for those that only look or that concern
// only the caller: a kill before one of those is like a kill before the next. When all have ended,
// it prints which call was not made, if any. With a list of calls' numbers, it counts only those.
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const unsigned long UNCOUNTED[] = {
    SYS_read,         SYS_pread64,    SYS_openat,          SYS_close,
    SYS_lseek,        SYS_newfstatat, SYS_getdents64,      SYS_access,
    SYS_readlink,     SYS_readlinkat, SYS_fcntl,           SYS_mmap,
    SYS_munmap,       SYS_mprotect,   SYS_madvise,         SYS_brk,
    SYS_futex,        SYS_getpid,     SYS_geteuid,         SYS_getuid,
    SYS_prlimit64,    SYS_getrandom,  SYS_epoll_ctl,       SYS_rt_sigprocmask,
    SYS_rt_sigaction, SYS_epoll_wait, SYS_fstat,           SYS_getsid,
    SYS_statx,        SYS_getsockopt, SYS_timerfd_settime, SYS_faccessat2,
};

static bool has_name(pid_t thread, const char *wanted)
{
    char path[40];
    char name[20] = "";

    snprintf(path, sizeof path, "/proc/%d/comm", thread);
    FILE *file = fopen(path, "r");
    bool is_read = file && fscanf(file, "%19s", name) == 1;
    if (file)
        fclose(file);
    return is_read && strcmp(name, wanted) == 0;
}

static bool is_listed(long call, char *list)
{
    bool is_found = !*list;

    while (*list && !is_found)
        is_found = strtol(list + 1, &list, 10) == call;
    return is_found;
}

// The call that a stopped thread is about to make, or -1 if it does not count.
static long next_call(pid_t thread)
{
    struct __ptrace_syscall_info call;

    if (ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof call, &call) < 0 ||
        call.op != PTRACE_SYSCALL_INFO_ENTRY)
        return -1;
    for (size_t i = 0; i < sizeof UNCOUNTED / sizeof *UNCOUNTED; i++)
        if (call.entry.nr == UNCOUNTED[i])
            return -1;
    return (long)call.entry.nr;
}

static void start(char **command)
{
    pid_t child = fork();

    if (child == 0) {
        raise(SIGSTOP);
        execv(command[0], command);
        _exit(127);
    }
    waitpid(child, NULL, WUNTRACED);
    if (ptrace(PTRACE_SEIZE, child, 0,
               PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACECLONE |
                   PTRACE_O_EXITKILL) < 0) {
        perror("ptrace");
        kill(child, SIGKILL);
        exit(1);
    }
    kill(child, SIGCONT);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;

    char *list;
    long remaining = strtol(argv[2], &list, 10);
    long last_call = -1;
    int status;

    start(argv + 3);
    for (pid_t thread; (thread = waitpid(-1, &status, __WALL)) > 0;) {
        if (!WIFSTOPPED(status))
            continue;

        bool is_call = WSTOPSIG(status) == (SIGTRAP | 0x80);
        long call = is_call && remaining > 0 ? next_call(thread) : -1;
        if (call >= 0 && is_listed(call, list) && has_name(thread, argv[1]) && --remaining == 0) {
            last_call = call;
            kill(thread, SIGKILL);
        } else {
            ptrace(PTRACE_SYSCALL, thread, 0, is_call || status >> 16 ? 0 : WSTOPSIG(status));
        }
    }
    if (last_call < 0)
        puts("kill_at: it survived");
    else
        printf("kill_at: killed before system call %ld\n", last_call);
    return 0;
}
