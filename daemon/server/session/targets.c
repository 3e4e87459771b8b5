#include "daemon/server/session/targets.h"

#include <errno.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/server/session/obstacles.h"

// What the registry says of one pid.
struct target_state {
    struct process process;
    bool is_present;
    uint32_t version;
    uint32_t obstacle;
    struct session_id session_id;
};

typedef ARRAY(struct target_state) target_states;

static void note_entry(void *context, const struct registry_entry *entry)
{
    array_for_each (state, (target_states *)context) {
        if (state->process.pid != entry->pid ||
            !registry_entry_is_credible(entry, state->process.user))
            continue;

        const struct session_id *session_id = registry_entry_session(entry);

        // A program's own libheaptap may work where the shim has stood aside.
        if (!state->is_present || state->obstacle)
            state->obstacle = obstacle_in(&entry->presence);
        state->is_present = true;
        state->version = entry->presence.version;
        if (session_id)
            state->session_id = *session_id;
    }
}

// Each daemon numbers its own sessions, so another's s1 must not be stopped through this one.
static void explain_holder(const char *session, const struct process *holder, struct error *error)
{
    if (!session[0])
        error_set(error, EBUSY,
                  "'heaptap record' (pid %d) is profiling it for user %u; wait for that to end",
                  holder->pid, holder->user);
    else
        error_set(error, EBUSY,
                  "it is already in session %s of the daemon with pid %d; end that with "
                  "'heaptap stop %s'",
                  session, holder->pid, session);
    if (session[0] && holder->pid != getpid())
        error_set(error, EBUSY, "%s as user %u", error->text, holder->user);
}

// The runtime folder itself is missing if there was no room to make it.
static bool is_full(const char *folder)
{
    char *parent = memory_format("%.*s.", (int)(basename(folder) - folder), folder);
    struct statvfs status;
    bool is_known = statvfs(folder, &status) == 0 || statvfs(parent, &status) == 0;

    free(parent);
    return is_known &&
           ((status.f_blocks && !status.f_bavail) || (status.f_files && !status.f_favail));
}

// Says why a process has no presence file. One that links libheaptap.a shows no sign of it.
static void explain_unlisted(pid_t pid, const char *folder, struct error *error)
{
    bool has_library = process_has_mapped(pid, "libheaptap");

    if (is_full(folder))
        error_set(error, ENOENT,
                  "%s could not announce itself in %s, whose file system is full; make room there, "
                  "and restart it%s",
                  has_library ? "it has loaded libheaptap, but"
                              : "it has not loaded libheaptap, or",
                  folder, has_library ? "" : " with 'heaptap exec'");
    else if (has_library)
        error_set(
            error, ENOENT,
            "it has loaded libheaptap, but is not listed in %s: it has another " SOCKET_VARIABLE
            ", or that folder was full when it started, or has been emptied since; use its socket, "
            "or restart it",
            folder);
    else
        error_set(error, ENOENT,
                  "it has not loaded libheaptap, or has another " SOCKET_VARIABLE
                  "; name it with -p, or start it with 'heaptap exec'");
}

void targets_explain_absence(const struct targets *targets, const struct process *process,
                             struct error *error)
{
    if (process_is_open_to(process, targets->user))
        explain_unlisted(process->pid, targets->paths->folder, error);
    else
        error_set(error, EPERM, "%s; run heaptap as root",
                  process->user == targets->user ? "it is setuid or setgid, or is not dumpable"
                                                 : "it belongs to another user");
}

static int check_target(const struct targets *targets, const struct target_state *state,
                        struct error *error)
{
    const struct process *process = &state->process;
    const struct session_id *session_id = &state->session_id;
    struct process holder;

    if (process_is_open_to(process, targets->user) && targets_await(targets, process->pid))
        return 0;

    if (!process_is_open_to(process, targets->user) || !state->is_present)
        targets_explain_absence(targets, process, error);
    else if (state->version != STREAM_VERSION)
        error_set(error, EPROTO,
                  "its libheaptap speaks version %u and this heaptap version %u; restart it with "
                  "the library that came with this heaptap",
                  state->version, STREAM_VERSION);
    else if (process_read((pid_t)session_id->daemon_pid, &holder))
        explain_holder(session_id->name, &holder, error);
    else if (state->obstacle)
        error_set(error, ENOTSUP, "%s", obstacle_explain(state->obstacle));
    else
        return 0;
    return error_set(error, errno, "cannot profile %d (%s): %s", process->pid, process->name,
                     error->text);
}

static int resolve_pids(struct targets *targets, const Control__Settings *settings,
                        struct error *error)
{
    target_states found = {0};
    int result = 0;

    for (size_t i = 0; i < settings->n_pids && result == 0; i++)
        if (!process_read((pid_t)settings->pids[i], &array_push(&found)->process))
            result = error_set(error, ESRCH, "cannot profile %u: there is no such process",
                               settings->pids[i]);
    if (result == 0 && found.count > 0)
        registry_visit(targets->paths, note_entry, &found);

    for (size_t i = 0; i < found.count && result == 0; i++) {
        const struct target_state *state = &found.items[i];
        result = check_target(targets, state, error);
        *array_push(&targets->pids) = (struct target_pid){state->process.pid, state->process.start};
        if (targets->follows_descendants)
            descendants_add_root(&targets->descendants, &state->process);
    }
    array_free(&found);
    return result;
}

static char *make_label(const struct targets *targets)
{
    struct error label = {""};

    array_for_each (target, &targets->pids)
        error_set(&label, 0, "%s, pid %d", label.text, target->pid);
    array_for_each (name, &targets->names)
        error_set(&label, 0, "%s, name %s", label.text, *name);
    return memory_format("%.200s", targets->is_all || !label.text[0] ? "all" : label.text + 2);
}

int targets_resolve(struct targets *targets, const Control__Settings *settings, uid_t user,
                    pid_t requester, const struct runtime_paths *paths, struct error *error)
{
    if (settings->n_attached_pids && settings->pid_namespace != process_pid_namespace(getpid()))
        return error_set(error, EXDEV,
                         "cannot attach: the daemon is in another pid namespace, where pids are "
                         "different; run heaptap there, or choose another --socket");

    *targets = (struct targets){
        .user = user,
        .paths = paths,
        .follows_descendants = settings->n_pids > 0 && !settings->ignores_children,
        .is_all = settings->all,
    };
    for (size_t i = 0; i < settings->n_names; i++)
        *array_push(&targets->names) = memory_copy_text(settings->names[i]);

    for (size_t i = 0; i < settings->n_attached_pids; i++) {
        pid_t pid = (pid_t)settings->attached_pids[i];
        *array_push(&targets->awaited) = (struct target_pid){pid, process_start(pid)};
    }

    int result = resolve_pids(targets, settings, error);
    if (result < 0) {
        targets_free(targets);
        return result;
    }

    if (targets->follows_descendants) {
        descendants_scan(&targets->descendants);
        descendants_set_requester(&targets->descendants, requester);
    }
    targets->label = make_label(targets);
    return 0;
}

void targets_free(struct targets *targets)
{
    array_for_each (name, &targets->names)
        free(*name);
    array_free(&targets->names);
    array_free(&targets->pids);
    array_free(&targets->awaited);
    descendants_free(&targets->descendants);
    free(targets->label);
    targets->label = NULL;
}

bool targets_name_pid(const struct targets *targets, pid_t pid)
{
    array_for_each (target, &targets->pids)
        if (target->pid == pid)
            return true;
    return false;
}

bool targets_await(const struct targets *targets, pid_t pid)
{
    array_for_each (target, &targets->awaited)
        if (target->pid == pid)
            return true;
    return false;
}

void targets_stop_awaiting(struct targets *targets, pid_t pid)
{
    array_for_each (target, &targets->awaited)
        if (target->pid == pid)
            *target = targets->awaited.items[--targets->awaited.count];
}

enum target_fit targets_fit(const struct targets *targets, const struct process *process)
{
    if (!process_is_open_to(process, targets->user))
        return FIT_NONE;

    array_for_each (target, &targets->pids)
        if (target->pid == process->pid && target->start == process->start)
            return FIT_PID;

    const struct known_process *known = descendants_find(&targets->descendants, process);
    if (known && known->kinship == KIN_DESCENDANT)
        return FIT_DESCENDANT;

    array_for_each (name, &targets->names)
        if (process_matches(process, *name))
            return FIT_MATCH;
    return targets->is_all ? FIT_MATCH : FIT_NONE;
}

bool targets_are_gone(struct targets *targets)
{
    if (targets->is_all || targets->names.count > 0)
        return false;
    array_for_each (target, &targets->pids)
        if (process_is_alive(target->pid, target->start))
            return false;
    return !targets->follows_descendants || descendants_are_gone(&targets->descendants);
}
