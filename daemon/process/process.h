// What /proc tells about another process.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "daemon/profile/profile.h"

enum { PROCESS_NAME_SIZE = 64 };

struct process {
    pid_t pid;
    pid_t parent;
    uint64_t start;     // in clock ticks since boot; with the pid, it names one process for good
    uid_t user;         // effective
    bool is_privileged; // it is setuid or setgid, or is otherwise not dumpable
    bool is_copy;       // as made for a search for leaks: it takes no signal, and sends none
    char name[PROCESS_NAME_SIZE]; // the kernel's
    char executable[256];         // without its folder; empty if we may not know
    char command[1024];           // the arguments, joined by spaces
    size_t first_argument_length;
    char program[256]; // what is left of `command` without its arguments; see command_line.h
};

// These open /proc/PID/NAME, and the file behind one of our descriptors. They return -1 on failure.
int process_open(pid_t pid, const char *name, int flags);
int process_reopen(int fd, int flags);

// False if there is no such process, or only its zombie.
bool process_read(pid_t pid, struct process *process);

// Whether the process that started at `start` still has this pid, and is running.
bool process_is_alive(pid_t pid, uint64_t start);

// When it started, or 0 if it is not running.
uint64_t process_start(pid_t pid);

// Whether exec has yet to lay out its arguments and environment.
bool process_is_in_exec(pid_t pid);

// The value that a variable had when it started, which the caller frees; or NULL.
char *process_variable(pid_t pid, const char *name);

// Whether it has mapped a file whose name starts so.
bool process_has_mapped(pid_t pid, const char *prefix);

// The kernel's name for that process, which may be a zombie. False if it is gone.
bool process_last_name(pid_t pid, uint64_t start, char *name, size_t size);

// A number for the file that it is running, or 0 if we may not know.
uint64_t process_executable(pid_t pid);

// As a child of vfork() does until it calls exec. False if we may not know.
bool process_borrows_memory(const struct process *process);

// Whether a glob matches its name, its executable's name or its first argument.
bool process_matches(const struct process *process, const char *glob);

// Users may profile their own unprivileged processes, and root any.
bool process_is_open_to(const struct process *process, uid_t user);

// The signals for which it has handlers, with signal 1 in the lowest bit.
uint64_t process_caught_signals(pid_t pid);

// The inode of its pid namespace, or 0 if we may not know; and its pid as it sees it.
uint64_t process_pid_namespace(pid_t pid);
pid_t process_own_pid(pid_t pid);

// Whether our own capabilities are the host's.
bool process_is_in_first_user_namespace(void);

// A descriptor that becomes readable when the process ends, or a negative errno.
int process_watch(pid_t pid);

// How a process ended, as a status from wait(). -1 if that is no longer known.
int process_exit_status(pid_t pid, uint64_t start, int watch);
