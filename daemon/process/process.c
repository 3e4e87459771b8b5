#include "daemon/process/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/text.h"
#include "daemon/base/memory.h"
#include "daemon/process/command_line.h"
#include "daemon/process/descriptor.h"

// Fields of /proc/PID/stat, as proc(5) numbers them.
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_THREADS = 20,
    STAT_START = 22,
    STAT_BLOCKED_SIGNALS = 32,
    STAT_EXIT_SIGNAL = 38,
    STAT_ENVIRONMENT_END = 51,
    STAT_EXIT = 52
};

// From Linux 6.15, a pidfd keeps the exit status after the process has been reaped.
struct pidfd_facts {
    uint64_t mask;
    uint32_t others[13];
    int32_t exit_status;
};
#define PIDFD_GET_FACTS _IOWR(0xFF, 11, struct pidfd_facts)
#define PIDFD_FACT_EXIT 8

struct proc_path {
    char text[48];
};

static struct proc_path path_of(pid_t pid, const char *name)
{
    struct proc_path path;

    snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, name);
    return path;
}

int process_open(pid_t pid, const char *name, int flags)
{
    return open(path_of(pid, name).text, flags | O_CLOEXEC);
}

int process_reopen(int fd, int flags)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return fd < 0 ? -1 : open(path, flags | O_CLOEXEC);
}

// Returns the length, which is 0 on failure. The text ends with NUL either way.
static size_t read_file(pid_t pid, const char *name, char *text, size_t size)
{
    int fd = process_open(pid, name, O_RDONLY);
    ssize_t length = fd < 0 ? 0 : read(fd, text, size - 1);

    descriptor_close(fd);
    if (length < 0)
        length = 0;
    text[length] = '\0';
    return (size_t)length;
}

// All of the first 31 but SIGKILL and SIGSTOP.
enum { BLOCKABLE_SIGNALS = 0x7ffbfeff };

struct stat_line {
    char text[1536];
};

static const char *stat_field(const struct stat_line *line, int number)
{
    const char *next = strrchr(line->text, ')'); // the name may hold anything

    for (int field = 2; next && field < number; field++)
        next = strchr(next + 1, ' ');
    return next ? next + 1 : "";
}

static uint64_t stat_number(const struct stat_line *line, int number)
{
    return strtoull(stat_field(line, number), NULL, 10);
}

// A main thread that has exited is a zombie while the other threads run on.
static bool read_running(pid_t pid, struct stat_line *line)
{
    return read_file(pid, "stat", line->text, sizeof line->text) > 0 &&
           (!strchr("ZX", *stat_field(line, STAT_STATE)) || stat_number(line, STAT_THREADS) > 1);
}

// Reads up to `most` numbers from one line of /proc/PID/status, and returns how many.
static int status_numbers(const char *status, const char *key, unsigned long *numbers, int most)
{
    const char *next = strstr(status, key);
    int count = 0;

    for (next = next ? next + strlen(key) : ""; *next == '\t' && count < most; count++) {
        char *end;
        numbers[count] = strtoul(next, &end, 10);
        next = end;
    }
    return count;
}

static bool read_owner(struct process *process)
{
    char status[4096];
    unsigned long users[3];
    unsigned long groups[3];
    unsigned long leader;

    read_file(process->pid, "status", status, sizeof status);
    if (status_numbers(status, "\nUid:", users, 3) != 3 ||
        status_numbers(status, "\nGid:", groups, 3) != 3 ||
        status_numbers(status, "\nTgid:", &leader, 1) != 1 || (pid_t)leader != process->pid)
        return false;

    process->user = (uid_t)users[1];
    process->is_privileged = users[0] != users[1] || users[1] != users[2] ||
                             groups[0] != groups[1] || groups[1] != groups[2];

    // The kernel gives root these files when the user could not trace the process either.
    struct stat files;
    process->is_privileged |=
        stat(path_of(process->pid, "status").text, &files) < 0 || files.st_uid != process->user;
    return true;
}

static void read_names(struct process *process)
{
    char path[PATH_MAX] = "";

    size_t length = read_file(process->pid, "comm", process->name, sizeof process->name);
    if (length > 0)
        process->name[length - 1] = '\0';

    if (readlink(path_of(process->pid, "exe").text, path, sizeof path - 1) > 0) {
        char *deleted = strstr(basename(path), " (deleted)");
        if (deleted)
            *deleted = '\0';
        text_add(&TEXT_IN(process->executable), basename(path));
    }
}

static void read_command(struct process *process)
{
    char words[32 << 10]; // Java's main class follows a long class path
    size_t length = read_file(process->pid, "cmdline", words, sizeof words);

    command_line_name_program(
        &(struct command_line){words, length, process->name, process->executable},
        &TEXT_IN(process->program));

    // A program that rewrites its arguments pads them with spaces or NULs.
    char *command = process->command;
    if (length >= sizeof process->command)
        length = sizeof process->command - 1;
    memcpy(command, words, length);
    process->first_argument_length = strlen(command);
    for (size_t i = 0; i < length; i++)
        if (command[i] == '\0')
            command[i] = ' ';
    while (length > 0 && command[length - 1] == ' ')
        command[--length] = '\0';
}

bool process_read(pid_t pid, struct process *process)
{
    struct stat_line line;

    *process = (struct process){.pid = pid};
    if (pid <= 0 || !read_running(pid, &line) || !read_owner(process))
        return false;
    process->parent = (pid_t)stat_number(&line, STAT_PARENT);
    process->start = stat_number(&line, STAT_START);
    process->is_copy = *stat_field(&line, STAT_EXIT_SIGNAL) == '0' &&
                       stat_number(&line, STAT_BLOCKED_SIGNALS) == BLOCKABLE_SIGNALS;
    read_names(process);
    read_command(process);
    return true;
}

bool process_is_alive(pid_t pid, uint64_t start)
{
    struct stat_line line;
    return read_running(pid, &line) && stat_number(&line, STAT_START) == start;
}

uint64_t process_start(pid_t pid)
{
    struct stat_line line;
    return read_running(pid, &line) ? stat_number(&line, STAT_START) : 0;
}

// The field is also 0 for a kernel thread, and for a process that we may not trace.
bool process_is_in_exec(pid_t pid)
{
    struct stat_line line;

    return read_running(pid, &line) && stat_number(&line, STAT_ENVIRONMENT_END) == 0 &&
           process_executable(pid) != 0;
}

char *process_variable(pid_t pid, const char *name)
{
    FILE *stream = fopen(path_of(pid, "environ").text, "re");
    size_t length = strlen(name);
    char *entry = NULL;
    size_t capacity = 0;
    char *value = NULL;

    if (!stream)
        return NULL;
    while (!value && getdelim(&entry, &capacity, '\0', stream) > 0)
        if (strncmp(entry, name, length) == 0 && entry[length] == '=')
            value = memory_copy_text(entry + length + 1);
    free(entry);
    fclose(stream);
    return value;
}

bool process_has_mapped(pid_t pid, const char *prefix)
{
    FILE *maps = fopen(path_of(pid, "maps").text, "re");
    char line[PATH_MAX + 128];
    bool is_found = false;

    if (!maps)
        return false;
    while (!is_found && fgets(line, sizeof line, maps))
        is_found = strncmp(basename(line), prefix, strlen(prefix)) == 0;
    fclose(maps);
    return is_found;
}

bool process_last_name(pid_t pid, uint64_t start, char *name, size_t size)
{
    struct stat_line line;

    read_running(pid, &line);
    const char *first = strchr(line.text, '(');
    if (!first || stat_number(&line, STAT_START) != start)
        return false;
    snprintf(name, size, "%.*s", (int)(strrchr(line.text, ')') - first - 1), first + 1);
    return true;
}

bool process_borrows_memory(const struct process *process)
{
    return syscall(SYS_kcmp, process->pid, process->parent, KCMP_VM, 0UL, 0UL) == 0;
}

// Cached attributes will do, and do not wait for a file server.
uint64_t process_executable(pid_t pid)
{
    struct statx status;

    if (statx(AT_FDCWD, path_of(pid, "exe").text, AT_STATX_DONT_SYNC, STATX_INO, &status) < 0)
        return 0;
    return status.stx_ino;
}

bool process_matches(const struct process *process, const char *glob)
{
    char first[sizeof process->command];

    snprintf(first, sizeof first, "%.*s", (int)process->first_argument_length, process->command);
    return text_matches(glob, process->name) ||
           (process->executable[0] && text_matches(glob, process->executable)) ||
           (first[0] && (text_matches(glob, first) || text_matches(glob, basename(first))));
}

uint64_t process_caught_signals(pid_t pid)
{
    static const char key[] = "\nSigCgt:";
    char status[4096];

    read_file(pid, "status", status, sizeof status);
    const char *line = strstr(status, key);
    return line ? strtoull(line + strlen(key), NULL, 16) : UINT64_MAX;
}

bool process_is_open_to(const struct process *process, uid_t user)
{
    return user == 0 || (process->user == user && !process->is_privileged);
}

uint64_t process_pid_namespace(pid_t pid)
{
    struct stat status;
    return stat(path_of(pid, "ns/pid").text, &status) == 0 ? status.st_ino : 0;
}

pid_t process_own_pid(pid_t pid)
{
    enum { DEEPEST_NESTING = 33 };
    char status[8192];
    unsigned long pids[DEEPEST_NESTING];

    read_file(pid, "status", status, sizeof status);
    int count = status_numbers(status, "\nNSpid:", pids, DEEPEST_NESTING);
    return count ? (pid_t)pids[count - 1] : pid;
}

bool process_is_in_first_user_namespace(void)
{
    static const ino_t FIRST = 0xEFFFFFFD; // fixed by the kernel
    struct stat status;

    return stat("/proc/self/ns/user", &status) < 0 || status.st_ino == FIRST;
}

int process_watch(pid_t pid)
{
    int fd = (int)syscall(SYS_pidfd_open, pid, 0);
    return fd < 0 ? -errno : fd;
}

int process_exit_status(pid_t pid, uint64_t start, int watch)
{
    struct pidfd_facts facts = {.mask = PIDFD_FACT_EXIT};
    struct stat_line line;

    // A zombie shows its status, but shows 0 to those who may not trace it.
    if (!read_running(pid, &line) && line.text[0] && stat_number(&line, STAT_START) == start &&
        (stat_number(&line, STAT_EXIT) != 0 || process_pid_namespace(pid) != 0))
        return (int)stat_number(&line, STAT_EXIT);
    if (watch >= 0 && ioctl(watch, PIDFD_GET_FACTS, &facts) == 0 && facts.mask & PIDFD_FACT_EXIT)
        return facts.exit_status;
    return -1;
}
