// The daemon's sessions, and the search for the processes that they want.
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/server/internal.h"
#include "daemon/server/session/obstacles.h"

enum { MOST_SESSIONS_PER_USER = 32, MOST_ENDED_SESSIONS = 32 };

// New processes report by themselves. The search is for those that exec, or change their name.
static const uint64_t SEARCH_PERIOD = SECOND;

static const char *id_of(const struct session *session)
{
    return session->config.session_id.name;
}

struct session *server_find_session(const struct server *server, const char *id, uid_t user)
{
    array_for_each (session, &server->sessions)
        if (strcmp(id_of(*session), id) == 0 && (user == 0 || (*session)->owner.user == user))
            return *session;
    return NULL;
}

// With the shim loaded, we would wait inside malloc for our own answer.
static enum target_fit fit_for(const struct session *session, const struct process *process)
{
    if (session->state != SESSION_RUNNING || process->pid == getpid())
        return FIT_NONE;
    return targets_fit(&session->targets, process);
}

static bool is_wanted_by(const struct session *session, const struct process *process)
{
    return fit_for(session, process) != FIT_NONE;
}

// Of the sessions that it fits equally well, the oldest has it.
struct session *server_choose_session(const struct server *server, const struct process *process)
{
    struct session *choice = NULL;
    enum target_fit best = FIT_NONE;

    array_for_each (session, &server->sessions) {
        enum target_fit fit = fit_for(*session, process);
        if (fit > best) {
            best = fit;
            choice = *session;
        }
    }
    return choice;
}

static void tell_others(const struct server *server, const struct session *current,
                        const struct process *process, const char *holder)
{
    array_for_each (session, &server->sessions)
        if (*session != current && is_wanted_by(*session, process))
            session_note_holder(*session, process, holder);
}

void server_note_taken(const struct server *server, const struct session *holder,
                       const struct process *process)
{
    struct error text;

    error_set(&text, 0, "user %u's session %s of this daemon", holder->owner.user, id_of(holder));
    tell_others(server, holder, process, text.text);
}

// The process's own file makes this claim, so the holder is named as /proc has it.
static void note_held_elsewhere(const struct server *server, const struct session_id *session_id,
                                const struct process *process)
{
    struct process holder;
    struct error text;

    if (!process_read((pid_t)session_id->daemon_pid, &holder))
        return;
    error_set(&text, 0, "user %u's %s%s of %s (pid %d)", holder.user,
              session_id->name[0] ? "session " : "'record' session", session_id->name, holder.name,
              holder.pid);
    tell_others(server, NULL, process, text.text);
}

static void invite(struct session *session, const struct registry_entry *entry,
                   const struct process *process)
{
    struct error note;

    if (entry->presence.join_error) {
        error_set(&note, (int)(entry->presence.join_error & 0xfff),
                  "%s (pid %d) could not reach the daemon's socket when it was asked to (%m)",
                  process->name, process->pid);
        session_note(session, true, note.text);
    }
    registry_invite(entry, &session->config.session_id);
}

static bool is_ours(const struct server *server, const struct registry_entry *entry)
{
    const struct session_id *session_id = &entry->presence.session_id;

    return entry->presence.version == STREAM_VERSION &&
           session_id->daemon_pid == server->session_id.daemon_pid &&
           session_id->daemon_start == server->session_id.daemon_start;
}

static struct session *find_current(const struct server *server, const struct registry_entry *entry)
{
    struct session *session = server_find_session(server, entry->presence.session_id.name, 0);

    return session && session->state == SESSION_RUNNING && is_ours(server, entry) ? session : NULL;
}

struct search {
    struct server *server;
    unsigned sessions_running;
};

// A process is never taken from a session. `current` is the running session of ours that its file
// names, or NULL. Returns false if no session has it or wants it.
static bool place_process(const struct server *server, const struct registry_entry *entry,
                          const struct process *process, struct session *current)
{
    struct session *next = server_choose_session(server, process);

    if (current && (session_find_client(current, entry->pid) || is_wanted_by(current, process)))
        next = current;
    if (!next)
        return false;

    if (entry->presence.version != STREAM_VERSION) {
        struct pending_client other = {.version = entry->presence.version, .process = *process};
        session_note_mismatch(next, &other);
    } else if (obstacle_in(&entry->presence) && !session_find_client(next, entry->pid)) {
        session_note_obstacle(next, process, obstacle_in(&entry->presence));
    } else if (!is_ours(server, entry) && registry_entry_session(entry)) {
        note_held_elsewhere(server, &entry->presence.session_id, process);
    } else {
        if (next != current)
            invite(next, entry, process);
        if (!session_find_client(next, entry->pid))
            *array_push(&next->invitees) = entry->pid;
        server_note_taken(server, next, process);
    }
    return true;
}

static void consider_entry(void *context, const struct registry_entry *entry)
{
    const struct search *search = context;
    struct session *current = find_current(search->server, entry);
    struct client *client = current ? session_find_client(current, entry->pid) : NULL;
    struct process process;

    // With a very wide interval it would be long before the process looked at its ring by itself.
    if (client && client_has_backpressure(client))
        registry_notify(entry);
    else if (client && client->sleep.is_asleep)
        client->sleep.presence_key = entry->key;
    if (client && search->sessions_running == 1)
        return;

    bool is_credible =
        process_read(entry->pid, &process) && registry_entry_is_credible(entry, process.user);
    array_for_each (session, &search->server->sessions)
        if (is_credible)
            session_hear_of(*session, &process);

    bool is_placed = is_credible && place_process(search->server, entry, &process, current);
    if (!is_placed && !client && is_ours(search->server, entry))
        registry_dismiss(entry);
}

// A process that has not run can have changed neither its program nor its name.
static struct table list_sleepers(const struct search *search)
{
    struct table sleepers = {0};

    array_for_each (session, &search->server->sessions)
        array_for_each (client, &(*session)->clients)
            if (search->sessions_running == 1 && (*client)->sleep.presence_key)
                registry_skip(&sleepers, (*client)->sleep.presence_key);
    return sleepers;
}

void server_search(struct server *server)
{
    struct search search = {server};
    bool is_standing = false;

    array_for_each (session, &server->sessions) {
        (*session)->invitees.count = 0;
        search.sessions_running += (*session)->state == SESSION_RUNNING;
        is_standing |=
            (*session)->state == SESSION_RUNNING && targets_are_standing(&(*session)->targets);
    }

    // In this order, a process that starts meanwhile is caught one way or the other.
    endpoint_set_standing(server->endpoint, is_standing);
    array_for_each (session, &server->sessions)
        session_begin_search(*session);

    struct table sleepers = list_sleepers(&search);
    registry_visit_except(&server->endpoint->paths, &sleepers, consider_entry, &search);
    table_free(&sleepers);
    server->next_search =
        units_now() + (search.sessions_running ? SEARCH_PERIOD : IDLE_SEARCH_PERIOD);
}

bool server_is_busy(const struct server *server)
{
    array_for_each (session, &server->sessions)
        if ((*session)->state != SESSION_ENDED)
            return true;
    return false;
}

void server_exit_if_idle(struct server *server)
{
    if ((server->is_stopping || server->options.is_temporary) && !server_is_busy(server))
        event_base_loopbreak(server->base);
}

void server_forget_session(struct server *server, struct session *session)
{
    struct session **next = server->sessions.items;

    array_for_each (entry, &server->sessions)
        if (*entry != session)
            *next++ = *entry;
    server->sessions.count--;
    session_destroy(session);
}

// Sessions that end by themselves are kept, for their owners to collect.
static void forget_excess(struct server *server, uid_t user)
{
    struct session *oldest = NULL;
    unsigned count = 0;

    array_for_each (session, &server->sessions) {
        if ((*session)->state != SESSION_ENDED || (*session)->owner.user != user)
            continue;
        if (count++ == 0 || (*session)->end_time < oldest->end_time)
            oldest = *session;
    }
    if (count > MOST_ENDED_SESSIONS)
        server_forget_session(server, oldest);
}

static void log_outcome(struct session *session, const struct job *job)
{
    if (job->status < 0 && (!session->is_failing || job->kind == JOB_FINISH))
        error_print("%s: %s", id_of(session), job->error.text);
    if (job_takes_snapshot(job))
        session->is_failing = job->status < 0;

    if (job->kind == JOB_FINISH) {
        bool has_file = session->file_label[0] && job->status == 0;
        error_print("%s ended because %s%s%s", id_of(session), session->ended_because,
                    has_file ? "; wrote " : "", has_file ? session->file_label : "");
    }
}

static void on_job_done(void *context, struct session *session, struct job *job)
{
    struct server *server = context;
    const struct server_hooks *hooks = server->options.hooks;

    log_outcome(session, job);
    if (job->kind != JOB_FINISH) {
        server->reply(server, session, job);
        return;
    }

    if (server->is_stopping && job->status < 0)
        server->status = job->status;
    server_search(server);
    if (hooks)
        hooks->on_session_ended(hooks->context, session, &job->totals);
    uid_t user = session->owner.user;
    server->reply(server, session, job);
    forget_excess(server, user);
    malloc_trim(0);
    server_exit_if_idle(server);
}

static int check_quota(const struct server *server, uid_t user, struct error *error)
{
    unsigned count = 0;

    array_for_each (session, &server->sessions)
        count += (*session)->owner.user == user && (*session)->state != SESSION_ENDED;
    if (server->is_stopping)
        return error_set(error, ESHUTDOWN, "the daemon is stopping; try again");
    if (count >= MOST_SESSIONS_PER_USER)
        return error_set(error, EAGAIN,
                         "you have %u sessions, which is the limit; end one with 'heaptap stop'",
                         count);
    return 0;
}

int server_start_session(struct server *server, const Control__Settings *settings,
                         const struct rights *owner, pid_t requester, int *folder,
                         struct session **session, struct error *error)
{
    struct session_options options = {server->base, server->session_id,
                                      .is_pushed = server->options.is_pushed,
                                      .on_done = on_job_done, .context = server};
    struct targets targets = {0};

    server_search(server);
    int result = check_quota(server, owner->user, error);
    if (result == 0)
        result = targets_resolve(&targets, settings, owner->user, requester,
                                 &server->endpoint->paths, error);
    if (result < 0)
        return result;

    snprintf(options.session_id.name, sizeof options.session_id.name, "s%u",
             server->sessions_started + 1);
    result = session_create(session, &options, settings, owner, folder, error);
    if (result < 0) {
        targets_free(&targets);
        return result;
    }

    server->sessions_started++;
    (*session)->targets = targets;
    *array_push(&server->sessions) = *session;
    error_print("%s started by user %u, on %s", id_of(*session), owner->user, targets.label);
    event_add(server->timer, TICK);
    server_search(server);
    return 0;
}

int server_start_standing(struct server *server, const Control__Settings *settings,
                          struct session **session, struct error *error)
{
    struct rights owner = {geteuid(), getegid()};

    return server_start_session(server, settings, &owner, 0, &(int){-1}, session, error);
}

struct server_status server_status(const struct server *server)
{
    struct server_status status = {server->sessions_started,
                                   .max_memory = server->options.max_memory,
                                   .is_stopping = server->is_stopping};

    array_for_each (session, &server->sessions) {
        status.sessions_running += (*session)->state == SESSION_RUNNING;
        status.processes += (*session)->clients.count;
    }
    return status;
}

struct event_base *server_base(const struct server *server)
{
    return server->base;
}

const session_list *server_sessions(const struct server *server)
{
    return &server->sessions;
}
