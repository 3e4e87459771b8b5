#include "daemon/server/survivors.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/memory.h"

enum { MOST_NAMED = 8 };

struct survivors {
    ARRAY(pid_t) pids;
    struct error names;
};

static void add(void *context, pid_t pid)
{
    struct survivors *survivors = context;
    struct process process;

    array_for_each (known, &survivors->pids)
        if (*known == pid)
            return;
    if (!process_read(pid, &process))
        return;
    *array_push(&survivors->pids) = pid;
    if (survivors->pids.count <= MOST_NAMED)
        error_set(&survivors->names, 0, "%s, %d (%s)", survivors->names.text, pid, process.name);
}

static bool has_variable(pid_t pid, const char *variable)
{
    int fd = process_open(pid, "environ", O_RDONLY);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");
    char *entry = NULL;
    size_t capacity = 0;
    bool is_found = false;

    if (!stream)
        return false;
    while (!is_found && getdelim(&entry, &capacity, '\0', stream) > 0)
        is_found = strcmp(entry, variable) == 0;
    free(entry);
    fclose(stream);
    return is_found;
}

// In the middle of exec, a process shows no environment.
static bool has_inherited(pid_t pid, const char *variable)
{
    enum { MOST_TRIES = 200, PAUSE_MICROSECONDS = 1000 };

    if (has_variable(pid, variable))
        return true;
    for (int tries = 0; tries < MOST_TRIES && process_is_in_exec(pid); tries++)
        usleep(PAUSE_MICROSECONDS);
    return has_variable(pid, variable);
}

static void add_heirs(struct survivors *survivors, const char *socket_path, uint64_t start)
{
    char *variable = memory_format(RECORD_VARIABLE "=%s", socket_path);
    DIR *proc = opendir("/proc");

    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && process_start(pid) >= start && has_inherited(pid, variable))
            add(survivors, pid);
    }
    if (proc)
        closedir(proc);
    free(variable);
}

void survivors_note(struct session *session, struct listener *listener, const char *socket_path,
                    uint64_t start, const char *advice)
{
    struct survivors survivors = {0};
    struct error note;

    array_for_each (client, &session->clients)
        if (process_start((*client)->pid) == (*client)->start)
            add(&survivors, (*client)->pid);
    size_t joined = survivors.pids.count;

    // A process may overwrite its environment, as nginx does, but not while it waits for us.
    add_heirs(&survivors, socket_path, start);
    listener_turn_away(listener, add, &survivors);

    size_t count = survivors.pids.count;
    array_free(&survivors.pids);
    if (count == 0)
        return;
    if (count > MOST_NAMED)
        error_set(&survivors.names, 0, "%s and %zu more", survivors.names.text, count - MOST_NAMED);
    error_set(&note, 0, "still running when the command ended, and not profiled after that: %s%s",
              survivors.names.text + 2, advice);

    // The profile shows by itself that a process in it has not ended. The others are missing.
    session_note(session, count > joined, note.text);
}
