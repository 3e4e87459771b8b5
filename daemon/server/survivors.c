#include "daemon/server/survivors.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"

enum { MOST_NAMED = 8 };

#define STILL_RUNNING "still running when the command ended, and not profiled after that: "

struct survivors {
    ARRAY(struct process) processes;
};

static void add(void *context, pid_t pid)
{
    struct survivors *survivors = context;
    struct process process;

    array_for_each (known, &survivors->processes)
        if (known->pid == pid)
            return;
    if (process_read(pid, &process))
        *array_push(&survivors->processes) = process;
}

static bool has_variable(pid_t pid, const char *socket_path)
{
    char *value = process_variable(pid, RECORD_VARIABLE);
    bool is_same = value && strcmp(value, socket_path) == 0;

    free(value);
    return is_same;
}

// In the middle of exec, a process shows no environment.
static bool has_inherited(pid_t pid, const char *socket_path)
{
    enum { MOST_TRIES = 200, PAUSE_MICROSECONDS = 1000 };

    if (has_variable(pid, socket_path))
        return true;
    for (int tries = 0; tries < MOST_TRIES && process_is_in_exec(pid); tries++)
        usleep(PAUSE_MICROSECONDS);
    return has_variable(pid, socket_path);
}

static void add_heirs(struct survivors *survivors, const char *socket_path, uint64_t start)
{
    DIR *proc = opendir("/proc");

    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && process_start(pid) >= start && has_inherited(pid, socket_path))
            add(survivors, pid);
    }
    if (proc)
        closedir(proc);
}

// The profile shows by itself that these have not ended.
static void note_joined(struct session *session, const struct survivors *survivors,
                        const char *advice)
{
    size_t count = survivors->processes.count;
    char *names = memory_copy_text("");
    struct error note;

    for (size_t i = 0; i < count && i < MOST_NAMED; i++)
        phrase_add(&names, ", ", "%d (%s)", survivors->processes.items[i].pid,
                   survivors->processes.items[i].name);
    if (count > MOST_NAMED)
        phrase_add(&names, " ", "and %zu more", count - MOST_NAMED);
    error_set(&note, 0, STILL_RUNNING "%s%s", names, advice);
    if (count)
        session_note(session, false, note.text);
    free(names);
}

void survivors_note(struct session *session, struct listener *listener, const char *socket_path,
                    uint64_t start, const char *advice)
{
    struct survivors survivors = {0};
    struct error note;

    array_for_each (client, &session->clients)
        if (process_start((*client)->pid) == (*client)->start && !(*client)->announced_exec)
            add(&survivors, (*client)->pid);
    note_joined(session, &survivors, advice);
    size_t joined = survivors.processes.count;

    // A process may overwrite its environment, as nginx does, but not while it waits for us.
    add_heirs(&survivors, socket_path, start);
    listener_turn_away(listener, add, &survivors);

    for (size_t i = joined; i < survivors.processes.count; i++) {
        const struct process *process = &survivors.processes.items[i];
        error_set(&note, 0, STILL_RUNNING "%d (%s)%s", process->pid, process->name, advice);
        session_note_absent(session, process->name, note.text);
    }
    array_free(&survivors.processes);
}
