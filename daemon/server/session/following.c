// How a session keeps up with the descendants of its pids, and names those that it cannot profile.
#include <stdio.h>
#include <unistd.h>

#include "daemon/server/session/internal.h"
#include "daemon/server/session/shared_memory.h"

static bool is_following(const struct session *session)
{
    return session->state == SESSION_RUNNING && session->targets.follows_descendants;
}

static void note_absence(struct session *session, struct known_process *known,
                         const struct process *process)
{
    struct error reason;

    if (known->kinship != KIN_DESCENDANT || known->is_noted || known->pid == getpid())
        return;
    known->is_noted = true;
    targets_explain_absence(&session->targets, process, &reason);
    session_note_left_out(session, process, reason.text,
                          "they had not loaded libheaptap, or were not yours to profile");
}

void session_excuse(struct session *session, pid_t pid)
{
    targets_stop_awaiting(&session->targets, pid);
    array_for_each (known, &session->targets.descendants.known)
        known->is_noted |= known->pid == pid;
}

void session_note_missing(struct session *session)
{
    array_for_each (known, &session->targets.descendants.known) {
        struct process process;
        bool is_missing = known->is_missing;

        known->is_missing = false;
        if (!is_missing || known->is_noted || session_find_client(session, known->pid))
            continue;
        if (!process_read(known->pid, &process) || process.start != known->start) {
            // A process gives up its presence file just before it ends.
            if (known->was_heard)
                continue;
            process = (struct process){.pid = known->pid, .user = session->targets.user};
            snprintf(process.name, sizeof process.name, "%s", known->name);
        }
        note_absence(session, known, &process);
    }
}

// A process that is forked while the command waits for its parent has the same gates.
static void await_armed_children(struct session *session)
{
    struct targets *targets = &session->targets;
    struct process process;

    array_for_each (known, &targets->descendants.known)
        if (targets->awaited.count && known->kinship == KIN_DESCENDANT && !known->was_heard &&
            !known->is_noted && !targets_await(targets, known->pid) &&
            process_read(known->pid, &process) && targets_await(targets, process.parent) &&
            process_executable(process.pid) == process_executable(process.parent))
            *array_push(&targets->awaited) = (struct target_pid){process.pid, process.start};
}

// A process that is starting has no presence file yet, so it has until the next search to be heard.
void session_begin_search(struct session *session)
{
    struct descendants *descendants = &session->targets.descendants;

    if (!is_following(session))
        return;
    if (session_time(session) >= session->last_search + CHECK_PERIOD)
        session_note_missing(session);
    session->last_search = session_time(session);
    descendants_scan(descendants);
    await_armed_children(session);
    array_for_each (known, &descendants->known)
        known->is_missing |= known->kinship == KIN_DESCENDANT && !known->has_ended &&
                             !session_find_client(session, known->pid) &&
                             !targets_await(&session->targets, known->pid);
}

void session_hear_of(struct session *session, const struct process *process)
{
    struct known_process *known =
        is_following(session) ? descendants_find(&session->targets.descendants, process) : NULL;

    if (!known)
        return;
    if (!process_is_open_to(process, session->targets.user) &&
        !session_find_client(session, process->pid))
        note_absence(session, known, process);
    known->was_heard = true;
    known->is_missing = false;
}

bool session_has_outlived_targets(struct session *session)
{
    array_for_each (client, &session->clients)
        if (!descendants_is_waiting(&session->targets.descendants, (*client)->pid))
            return false;
    return targets_are_gone(&session->targets);
}

// The parent of a process that daemonizes has ended by now. But until the child has its answer, it
// still has the first page of that parent's ring.
void session_trace_hello(struct session *session, const struct process *process)
{
    struct descendants *descendants = &session->targets.descendants;

    if (is_following(session) && !descendants_trace(descendants, process) &&
        shared_ring_is_mapped_by(process->pid, &session->config.session_id))
        descendants_adopt(descendants, process);
    session_hear_of(session, process);

    // Its later children will have hooks, and those that it has forked so far have gates.
    if (is_following(session) && targets_await(&session->targets, process->pid)) {
        descendants_scan(descendants);
        await_armed_children(session);
    }
}
