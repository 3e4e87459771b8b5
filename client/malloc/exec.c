#include "client/malloc/exec.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "client/malloc/exec_queue.h"
#include "client/malloc/exit.h"

typedef char *const word_list[];
typedef int spawn_function(pid_t *pid, const char *name, const posix_spawn_file_actions_t *actions,
                           const posix_spawnattr_t *attributes, word_list argv, word_list envp);

static struct {
    int (*execve)(const char *path, word_list argv, word_list envp);
    int (*execvpe)(const char *name, word_list argv, word_list envp);
    int (*execveat)(int folder, const char *path, word_list argv, word_list envp, int flags);
    int (*fexecve)(int file, word_list argv, word_list envp);
    spawn_function *posix_spawn, *posix_spawnp;
    int (*system)(const char *command);
    FILE *(*popen)(const char *command, const char *mode);
    void (*exit)(int status), (*exit_too)(int status);
    void *execv, *execvp, *execl, *execle, *execlp; // these are built on the first two
} original;

// A call that returns has failed.
static int withdraw(uint32_t ticket, int result)
{
    exec_queue_withdraw(ticket);
    return result;
}

static int on_execve(const char *path, word_list argv, word_list envp)
{
    uint32_t ticket = exec_queue_add(EXEC_DIRECT, 0, AT_FDCWD, path, envp);
    return withdraw(ticket, original.execve(path, argv, envp));
}

static int on_execvpe(const char *name, word_list argv, word_list envp)
{
    uint32_t ticket = exec_queue_add(EXEC_DIRECT, 0, ON_PATH, name, envp);
    return withdraw(ticket, original.execvpe(name, argv, envp));
}

static int on_execveat(int folder, const char *path, word_list argv, word_list envp, int flags)
{
    uint32_t ticket = exec_queue_add(EXEC_DIRECT, 0, folder, path, envp);
    return withdraw(ticket, original.execveat(folder, path, argv, envp, flags));
}

static int on_fexecve(int file, word_list argv, word_list envp)
{
    uint32_t ticket = exec_queue_add(EXEC_DIRECT, 0, file, "", envp);
    return withdraw(ticket, original.fexecve(file, argv, envp));
}

static int on_execv(const char *path, word_list argv)
{
    return on_execve(path, argv, environ);
}

static int on_execvp(const char *name, word_list argv)
{
    return on_execvpe(name, argv, environ);
}

static int exec_list(int (*exec)(const char *, word_list, word_list), const char *name, char *first,
                     va_list *rest, bool has_environment)
{
    size_t count = 1;
    va_list copy;

    va_copy(copy, *rest);
    while (va_arg(copy, char *))
        count++;
    va_end(copy);

    char **argv = (char **)__builtin_alloca((count + 1) * sizeof *argv);
    argv[0] = first;
    for (size_t i = 1; i <= count; i++)
        argv[i] = va_arg(*rest, char *);
    return exec(name, argv, has_environment ? va_arg(*rest, char **) : environ);
}

#define WITH_LIST(function, exec, has_environment)                         \
    static int function(const char *name, char *first, ...)                \
    {                                                                      \
        va_list rest;                                                      \
        va_start(rest, first);                                             \
        int result = exec_list(exec, name, first, &rest, has_environment); \
        va_end(rest);                                                      \
        return result;                                                     \
    }

WITH_LIST(on_execl, on_execve, false)
WITH_LIST(on_execle, on_execve, true)
WITH_LIST(on_execlp, on_execvpe, false)

#define SPAWNING(name, folder)                                                                    \
    static int on_##name(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions, \
                         const posix_spawnattr_t *attributes, word_list argv, word_list envp)     \
    {                                                                                             \
        pid_t own;                                                                                \
        pid_t *child = pid ? pid : &own;                                                          \
        int result = original.name(child, file, actions, attributes, argv, envp);                 \
        if (result == 0)                                                                          \
            exec_queue_add(EXEC_SPAWNED, *child, folder, file, envp);                             \
        return result;                                                                            \
    }

SPAWNING(posix_spawn, AT_FDCWD)
SPAWNING(posix_spawnp, ON_PATH)

static int on_system(const char *command)
{
    if (command)
        exec_queue_add(EXEC_SHELL, 0, AT_FDCWD, "/bin/sh", environ);
    return original.system(command);
}

static FILE *on_popen(const char *command, const char *mode)
{
    exec_queue_add(EXEC_SHELL, 0, AT_FDCWD, "/bin/sh", environ);
    return original.popen(command, mode);
}

// Shells end so.
static void on_immediate_exit(int status)
{
    exit_wait_now();
    original.exit(status);
}

#define REPLACE(name)                                   \
    {                                                   \
#name, on_##name, (void **)&original.name, true \
    }

const struct replacement EXEC_REPLACEMENTS[] = {
    REPLACE(execve),
    REPLACE(execvpe),
    REPLACE(execveat),
    REPLACE(fexecve),
    REPLACE(execv),
    REPLACE(execvp),
    REPLACE(execl),
    REPLACE(execle),
    REPLACE(execlp),
    REPLACE(system),
    REPLACE(popen),
    REPLACE(posix_spawn),
    REPLACE(posix_spawnp),
    {"_exit", on_immediate_exit, (void **)&original.exit, true},
    {"_Exit", on_immediate_exit, (void **)&original.exit_too, true},
    {0},
};
