// What a session hands to its archive, and when: updates, notes and snapshots.
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/base/table.h"
#include "daemon/server/session/internal.h"
#include "daemon/server/session/obstacles.h"

enum { SNAPSHOTS_PER_AGE = 50, MANY_SITES = 32768, MOST_INVITEES_NAMED = 5 };

enum { REFRESH_REST = 1000 }; // so sleepers take a thousandth of a core, between them

static const uint64_t SHORTEST_SNAPSHOT_GAP = 20 * MILLISECOND;
static const uint64_t LONGEST_SNAPSHOT_GAP = 2 * SECOND;

// A module's file is open until the archive has it.
static bool has_new_modules(const struct client *client)
{
    return !client->sleep.is_updated && intake_update(client->intake)->modules.count > 0;
}

static bool has_new_sites(const struct client *client)
{
    return intake_update(client->intake)->sites.count > 0;
}

// The kernel may still take pages from a sleeping process, and others may stop sharing them.
static bool is_unchanged(const struct client *client, uint64_t now)
{
    return client->sleep.is_updated && now < client->next_refresh && !client->accounts.is_wanted &&
           !intake_has_changes(client->intake);
}

static void take_whole_update(const struct session *session, struct client *client, struct job *job)
{
    uint64_t start = units_now();

    resident_measure_share(&client->resident, client->pid, session->clients.count);
    client_take_update(client, array_push(&job->updates));
    client->sleep.is_updated = client->sleep.is_asleep;
    client->next_refresh = start + (units_now() - start) * REFRESH_REST * session->clients.count;
}

void session_submit(struct session *session, enum job_kind kind, char *name)
{
    struct job *job = session->pending;

    job->kind = kind;
    job->time = session_time(session);
    job->snapshot_name = name;
    job->pushed_until = session->pushed_until - session->start_time;
    array_for_each (client, &session->clients) {
        if (kind == JOB_SNAPSHOT && !name && is_unchanged(*client, session->start_time + job->time))
            continue;
        if (kind != JOB_UPDATE)
            take_whole_update(session, *client, job);
        else if (has_new_modules(*client) || has_new_sites(*client) ||
                 (*client)->accounts.is_wanted)
            client_take_update(*client, array_push(&job->updates));
    }
    array_for_each (update, &job->updates)
        session->accounts.under_way += update->account_request != NULL;

    if (kind == JOB_SNAPSHOT)
        session->next_snapshot =
            job->time + session->clients.count * GAP_PER_CLIENT +
            clamp(job->time / SNAPSHOTS_PER_AGE, SHORTEST_SNAPSHOT_GAP, LONGEST_SNAPSHOT_GAP);
    session->pending = kind == JOB_FINISH ? NULL : job_create();
    archive_submit(session->archive, job);
}

// What should not wait for a snapshot.
static bool has_urgent_updates(const struct session *session)
{
    array_for_each (client, &session->clients)
        if (has_new_modules(*client))
            return true;
    return session->pending->updates.count > 0 || session->pending->notes.count > 0;
}

static bool has_many_new_sites(const struct session *session)
{
    array_for_each (client, &session->clients)
        if (intake_update((*client)->intake)->sites.count >= MANY_SITES)
            return true;
    return false;
}

void session_take_due_snapshot(struct session *session, uint64_t time)
{
    // While the archive is busy, changes gather in the intakes, where they take no more room. New
    // stacks must be handed over anyway, and a great many at once would hold up the loop.
    if (archive_backlog(session->archive) > 0) {
        if (has_many_new_sites(session))
            session_submit(session, JOB_UPDATE, NULL);
        return;
    }

    if (session->snapshot_period && time >= session->next_period) {
        session->next_period = (time / session->snapshot_period + 1) * session->snapshot_period;
        session_want_accounts(session, false);
        session_submit(session, JOB_SNAPSHOT, memory_format("every-%u", ++session->periods));
    } else if (time >= session->next_snapshot &&
               (session->clients.count > 0 || session->pending->updates.count > 0)) {
        session_submit(session, JOB_SNAPSHOT, NULL);
    } else if (has_urgent_updates(session)) {
        session_submit(session, JOB_UPDATE, NULL);
    }
}

static void add_note(struct session *session, bool is_loss, const char *program, const char *text)
{
    if (!session->pending)
        return;
    session->has_losses |= is_loss;
    array_for_each (note, &session->pending->notes)
        if (strcmp(note->text, text) == 0)
            return;

    struct update_note *note = array_push(&session->pending->notes);
    *note = (struct update_note){memory_copy_text(text), is_loss};
    snprintf(note->program, sizeof note->program, "%s", program);
}

void session_note(struct session *session, bool is_loss, const char *text)
{
    add_note(session, is_loss, "", text);
}

void session_note_absent(struct session *session, const char *program, const char *text)
{
    add_note(session, true, program, text);
}

void session_note_mismatch(struct session *session, const struct pending_client *pending)
{
    struct error note;

    error_set(&note, 0, "%s was not profiled: its libheaptap speaks version %u, and heaptap %u",
              pending->process.name, pending->version, STREAM_VERSION);
    session_note_absent(session, pending->process.name, note.text);
}

static const char *explain_refusal(int code)
{
    switch (code) {
    case EMFILE:
        return "heaptap had no descriptor left; raise its 'ulimit -Hn'";
    case EFBIG:
        return "heaptap's limit on file size leaves no room for shared memory; raise its 'ulimit "
               "-f'";
    case ENOMEM:
        return "heaptap could not map memory for it; raise its 'ulimit -v', or vm.max_map_count";
    case EPIPE:
        return "it stopped waiting before heaptap could answer, as on an overloaded machine";
    default:
        return strerror(code);
    }
}

void session_note_left_out(struct session *session, const struct process *process,
                           const char *reason, const char *kind)
{
    struct error note;

    error_set(&note, 0, "%s (pid %d) could not be taken in: %s", process->name, process->pid,
              reason);
    uint64_t hash = hash_bytes(note.text, strlen(note.text));
    for (unsigned i = 0; i < session->refusals_named; i++)
        if (session->refusal_hashes[i] == hash)
            return;

    // A gate needs every name, but a session of the daemon's may meet new names without end.
    const char *name = process->name;
    if (session->refusals_named < MOST_REFUSALS_NAMED) {
        session->refusal_hashes[session->refusals_named++] = hash;
    } else if (session->options.is_launch) {
        error_set(&note, 0, "more processes named %s could not be taken in: %s", name, kind);
    } else {
        name = "";
        error_set(&note, 0, "more processes than the %d named could not be taken in: %s",
                  MOST_REFUSALS_NAMED, kind);
    }
    session_note_absent(session, name, note.text);
}

void session_note_refusal(struct session *session, const struct process *process, int code)
{
    session_note_left_out(session, process, explain_refusal(code), explain_refusal(code));
}

void session_note_obstacle(struct session *session, const struct process *process,
                           uint32_t obstacle)
{
    session_note_left_out(session, process, obstacle_explain(obstacle), obstacle_explain(obstacle));
}

void session_note_holder(struct session *session, const struct process *process, const char *holder)
{
    struct error reason;

    error_set(&reason, 0, "it was in %s, and joins this session only when that one ends", holder);
    session_note_left_out(session, process, reason.text, "they were in other sessions");
}

static bool is_invited(const struct session *session, pid_t pid)
{
    array_for_each (invitee, &session->invitees)
        if (*invitee == pid)
            return true;
    return false;
}

void session_note_invitees(struct session *session)
{
    struct process process;
    struct error names = {""};
    unsigned count = 0;

    array_for_each (pid, &session->invitees)
        if (!session_find_client(session, *pid) && process_read(*pid, &process) &&
            ++count <= MOST_INVITEES_NAMED)
            error_set(&names, 0, "%s, %s (pid %d)", names.text, process.name, *pid);
    array_for_each (target, &session->targets.awaited)
        if (process_read(target->pid, &process) && process.start == target->start &&
            !is_invited(session, target->pid) && ++count <= MOST_INVITEES_NAMED)
            error_set(&names, 0, "%s, %s (pid %d)", names.text, process.name, target->pid);
    if (count > MOST_INVITEES_NAMED)
        error_set(&names, 0, "%s and %u more", names.text, count - MOST_INVITEES_NAMED);
    if (count > 0) {
        error_set(&names, 0,
                  "invited, but not in the session at its end: %s; a process joins at its next "
                  "allocation",
                  names.text + 2);
        session_note(session, false, names.text);
    }
}
