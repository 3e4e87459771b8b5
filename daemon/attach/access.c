#include "daemon/attach/access.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/attach.h"
#include "daemon/base/phrase.h"
#include "daemon/process/descriptor.h"
#include "daemon/process/process.h"
#include "daemon/process/status.h"

#define YAMA "Yama's kernel.yama.ptrace_scope is %d"
#define USE_SUDO "run heaptap with sudo"
#define RESTART "start it under 'heaptap record' or 'heaptap exec'"

// The files, the socket that brings them, and the one that the loader has open.
enum { DESCRIPTORS_NEEDED = MOST_ATTACH_FILES + 2 };

// Root in a container has no use for sudo.
static const char *way_to_trace(const struct access_facts *facts)
{
    return facts->is_root ? "run heaptap on the host, or give it CAP_SYS_PTRACE here "
                            "(docker run --cap-add SYS_PTRACE)"
                          : USE_SUDO;
}

static int explain_despite_capability(const struct access_facts *facts, struct error *error)
{
    if (facts->is_outside_user_namespace)
        return error_set(error, EACCES,
                         "it is outside heaptap's user namespace; run heaptap on the host");
    if (!facts->may_open_any && (facts->is_other_user || facts->is_undumpable))
        return error_set(error, EACCES,
                         "opening its memory takes CAP_DAC_OVERRIDE as well as CAP_SYS_PTRACE; "
                         "give heaptap both");
    return error_set(error, EACCES,
                     "a security module such as SELinux or AppArmor forbids tracing it; see the "
                     "audit log, or " RESTART);
}

int access_explain_refusal(const struct access_facts *facts, struct error *error)
{
    const char *way_out = way_to_trace(facts);

    if (facts->ptrace_scope >= 3)
        return error_set(error, EACCES, YAMA ", which forbids attaching until a reboot; " RESTART,
                         facts->ptrace_scope);
    if (facts->may_trace_any)
        return explain_despite_capability(facts, error);

    if (facts->is_other_user)
        return error_set(error, EACCES, "it belongs to another user (uid %u); %s", facts->user,
                         way_out);
    if (facts->is_other_group)
        return error_set(error, EACCES, "it runs with another group; %s", way_out);
    if (facts->is_undumpable)
        return error_set(error, EACCES,
                         "it is not dumpable, as after setuid or a change of user; %s", way_out);
    if (facts->has_more_capabilities)
        return error_set(error, EACCES, "it has capabilities that heaptap lacks; %s", way_out);
    if (facts->ptrace_scope > 0)
        return error_set(error, EACCES,
                         YAMA ", so only %s may attach; %s, or set it to 0 with sysctl",
                         facts->ptrace_scope,
                         facts->ptrace_scope == 1 ? "root or an ancestor" : "root", way_out);
    return explain_despite_capability(facts, error);
}

// Whether its real, effective or saved id is another than `own`.
static bool has_other_id(const char *status, const char *key, int64_t own, uid_t *other)
{
    for (int column = 0; column < 3; column++) {
        int64_t id = status_number(status, key, column);
        if (id != own) {
            *other = (uid_t)id;
            return true;
        }
    }
    return false;
}

static bool is_outside_user_namespace(pid_t pid)
{
    char *own = status_read(AT_FDCWD, "/proc/self/uid_map");
    char *its = status_read(AT_FDCWD, "/proc/%d/uid_map", pid);
    bool is_outside = !process_is_in_first_user_namespace() && strcmp(own, its) != 0;

    free(own);
    free(its);
    return is_outside;
}

// The kernel gives root the files of a process that is not dumpable.
static bool is_undumpable(pid_t pid, const char *status)
{
    struct stat file;
    int fd = process_open(pid, "mem", O_PATH);
    bool is_given_away =
        fd >= 0 && fstat(fd, &file) == 0 && file.st_uid != (uid_t)status_number(status, "Uid", 1);

    descriptor_close(fd);
    return is_given_away;
}

bool access_is_open_to_itself(pid_t pid)
{
    char *status = status_read(AT_FDCWD, "/proc/%d/status", pid);
    bool is_open = !is_undumpable(pid, status) ||
                   status_capabilities(status, "CapEff") >> CAP_DAC_OVERRIDE & 1;

    free(status);
    return is_open;
}

static struct access_facts gather_facts(pid_t pid, const char *status)
{
    char *own = status_read(AT_FDCWD, "/proc/self/status");
    char *scope = status_read(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope");
    uint64_t capabilities = status_capabilities(own, "CapEff");
    struct access_facts facts = {
        .ptrace_scope = (int)strtol(scope, NULL, 10),
        .is_root = geteuid() == 0,
        .may_trace_any = capabilities >> CAP_SYS_PTRACE & 1,
        .may_open_any = capabilities >> CAP_DAC_OVERRIDE & 1,
        .is_undumpable = is_undumpable(pid, status),
        .has_more_capabilities = status_capabilities(status, "CapPrm") & ~capabilities,
        .is_outside_user_namespace = is_outside_user_namespace(pid),
    };
    gid_t group;

    facts.is_other_user = has_other_id(status, "Uid", geteuid(), &facts.user);
    facts.is_other_group = has_other_id(status, "Gid", getegid(), &group);
    free(scope);
    free(own);
    return facts;
}

static int check_life(pid_t pid, const char *status, struct error *error)
{
    enum { KTHREADD = 2 };
    int64_t leader = status_number(status, "Tgid", 0);

    if (status_has_exited(status) && status_number(status, "Threads", 0) > 1)
        return error_set(error, ESRCH,
                         "its main thread has exited, and /proc shows no memory for it; " RESTART);
    if (!status_has_exited(status) && leader != pid)
        return error_set(error, ESRCH, "it is a thread; attach to its process, %d", (int)leader);
    if (*status_value(status, "VmSize"))
        return 0;

    if (!status_has_exited(status) &&
        (pid == KTHREADD || status_number(status, "PPid", 0) == KTHREADD))
        return error_set(error, EINVAL, "it is a kernel thread, which has no heap");
    return error_set(error, ESRCH, "it has ended");
}

// The kernel's setting is for all processes, so a page of our own will tell.
static int check_forced_writes(struct error *error)
{
    void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int memory = open("/proc/self/mem", O_WRONLY | O_CLOEXEC);
    bool is_refused = page != MAP_FAILED && memory >= 0 && pwrite(memory, "", 1, (off_t)page) < 0;

    descriptor_close(memory);
    if (page != MAP_FAILED)
        munmap(page, 1);
    if (is_refused)
        return error_set(error, EPERM,
                         "this kernel forbids writing to code through /proc/PID/mem; boot it with "
                         "proc_mem.force_override=always, or " RESTART);
    return 0;
}

static int check_shadow_stack(const char *status, struct error *error)
{
    if (strncmp(status_value(status, "x86_Thread_features"), "shstk", strlen("shstk")) == 0)
        return error_set(error, ENOTSUP,
                         "it uses a shadow stack, which attaching does not support; " RESTART);
    return 0;
}

// Whether the entry `number` of some /proc is the process.
static bool is_same_process(int proc, int64_t number, pid_t pid)
{
    char path[32];
    struct stat space;

    snprintf(path, sizeof path, "%d/ns/pid", (int)number);
    if (fstatat(proc, path, &space, 0) < 0 || space.st_ino != process_pid_namespace(pid))
        return false;

    char *status = status_read(proc, "%d/status", (int)number);
    int last = 0;
    while (status_number(status, "NSpid", last + 1) >= 0)
        last++;
    bool is_same = status_number(status, "NSpid", last) == process_own_pid(pid);
    free(status);
    return is_same;
}

// A /proc that shows us also shows every process that we can name.
static bool is_shown_in(int proc, pid_t pid, const char *status)
{
    char self[16];
    bool is_shown = readlinkat(proc, "self", self, sizeof self) > 0;

    for (int level = 0; !is_shown && status_number(status, "NSpid", level) >= 0; level++)
        is_shown = is_same_process(proc, status_number(status, "NSpid", level), pid);
    return is_shown;
}

static int check_own_proc(pid_t pid, const char *status, struct error *error)
{
    int proc = process_open(pid, "root/proc", O_PATH | O_DIRECTORY | O_NOFOLLOW);
    struct statfs system;
    const char *fault = NULL;

    if (proc < 0 || fstatfs(proc, &system) < 0 || system.f_type != PROC_SUPER_MAGIC)
        fault = "it has no /proc under its root folder";
    else if (!is_shown_in(proc, pid, status))
        fault = "its /proc is that of a pid namespace which it is not in";
    descriptor_close(proc);

    if (fault)
        return error_set(error, ENOENT,
                         "%s, and would load heaptap through /proc/self/fd; mount its own /proc "
                         "there, or " RESTART,
                         fault);
    return 0;
}

// The soft limit, or -1.
static long descriptor_limit(pid_t pid)
{
    static const char KEY[] = "\nMax open files";
    char *limits = status_read(AT_FDCWD, "/proc/%d/limits", pid);
    const char *line = strstr(limits, KEY);
    long limit = line ? strtol(line + strlen(KEY), NULL, 10) : -1;

    free(limits);
    return limit;
}

static long count_descriptors_below(pid_t pid, long limit)
{
    char path[32];
    long count = 0;

    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *folder = opendir(path);
    if (!folder)
        return 0;
    for (struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.' && strtol(entry->d_name, NULL, 10) < limit;
    closedir(folder);
    return count;
}

static int check_descriptors(pid_t pid, const char *status, struct error *error)
{
    long limit = descriptor_limit(pid);

    if (limit < 0 || limit - status_number(status, "FDSize", 0) >= DESCRIPTORS_NEEDED)
        return 0;
    long left = limit - count_descriptors_below(pid, limit);
    if (left >= DESCRIPTORS_NEEDED)
        return 0;
    return error_set(error, EMFILE,
                     "it can open %ld more descriptor%s, and loading heaptap takes %d for a "
                     "moment; raise its limit with 'prlimit --pid %d --nofile=%ld:'",
                     left, phrase_plural((uint64_t)left), DESCRIPTORS_NEEDED, pid,
                     limit + 4L * DESCRIPTORS_NEEDED);
}

static int open_memory(pid_t pid, const char *status, struct error *error)
{
    int memory = process_open(pid, "mem", O_RDWR);

    if (memory >= 0)
        return memory;
    if (errno == ENOENT || errno == ESRCH)
        return error_set(error, ESRCH, "it has ended");
    if (errno != EACCES && errno != EPERM)
        return error_set(error, errno, "cannot open /proc/%d/mem: %m", pid);

    struct access_facts facts = gather_facts(pid, status);
    return access_explain_refusal(&facts, error);
}

static int check_loading(pid_t pid, const char *status, struct error *error)
{
    int result = check_forced_writes(error);

    if (result == 0)
        result = check_shadow_stack(status, error);
    if (result == 0)
        result = check_own_proc(pid, status, error);
    if (result == 0)
        result = check_descriptors(pid, status, error);
    if (result < 0 && !process_start(pid))
        return error_set(error, ESRCH, "it has ended");
    return result;
}

int access_open_memory(pid_t pid, struct error *error)
{
    char *status = status_read(AT_FDCWD, "/proc/%d/status", pid);
    int result = check_life(pid, status, error);
    int memory = result < 0 ? result : open_memory(pid, status, error);

    result = memory < 0 ? memory : check_loading(pid, status, error);
    free(status);
    if (result == 0)
        return memory;
    descriptor_close(memory);
    return result;
}
