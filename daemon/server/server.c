#include "daemon/server/server.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/server/control.h"

enum { MOST_SESSIONS_PER_USER = 32, MOST_ENDED_SESSIONS = 32 };

static const struct timeval TICK = {0, 100000};

// New processes report by themselves. The search is for those that exec, or change their name.
static const uint64_t SEARCH_PERIOD = SECOND;
static const uint64_t IDLE_SEARCH_PERIOD = 60 * SECOND;
static const uint64_t FIRST_REQUEST_LIMIT = 10 * SECOND;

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

// A session that names the process by pid comes before the oldest that merely matches it.
static struct session *choose_session(const struct server *server, const struct process *process)
{
    struct session *choice = NULL;

    // With the shim loaded, we would wait inside malloc for our own welcome.
    if (process->pid == getpid())
        return NULL;
    array_for_each (session, &server->sessions) {
        const struct targets *targets = &(*session)->targets;
        if ((*session)->state == SESSION_RUNNING && targets_include(targets, process) &&
            (!choice || targets_name_pid(targets, process)))
            choice = *session;
    }
    return choice;
}

// With a very wide interval it would be long before the process looked at its ring by itself.
static void notify_if_backpressured(const struct session *session,
                                    const struct registry_entry *entry)
{
    const struct client *client = session_find_client(session, entry->pid);

    if (client && client_has_backpressure(client))
        registry_notify(entry);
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

static void consider_entry(void *context, const struct registry_entry *entry)
{
    struct server *server = context;
    const struct session_id *session_id = &entry->presence.session_id;
    bool is_ours = session_id->daemon_pid == server->session_id.daemon_pid &&
                   session_id->daemon_start == server->session_id.daemon_start;
    struct session *current = is_ours ? server_find_session(server, session_id->name, 0) : NULL;
    struct process process;

    if (entry->presence.version != STREAM_VERSION || (!is_ours && registry_entry_session(entry)))
        return;
    if (current && current->state == SESSION_RUNNING) {
        notify_if_backpressured(current, entry);
        return;
    }

    bool is_known =
        process_read(entry->pid, &process) && registry_entry_is_credible(entry, process.user);
    struct session *next = is_known ? choose_session(server, &process) : NULL;
    if (next)
        invite(next, entry, &process);
    else if (is_ours)
        registry_dismiss(entry);
}

// Invites the processes that sessions want, and dismisses those whose sessions are over.
static void search(struct server *server)
{
    bool is_standing = false;
    bool is_running = false;

    array_for_each (session, &server->sessions) {
        is_running |= (*session)->state == SESSION_RUNNING;
        is_standing |=
            (*session)->state == SESSION_RUNNING && targets_are_standing(&(*session)->targets);
    }

    // In this order, a process that starts meanwhile is caught one way or the other.
    endpoint_set_standing(server->endpoint, is_standing);
    registry_visit(&server->endpoint->paths, consider_entry, server);
    server->next_search = units_now() + (is_running ? SEARCH_PERIOD : IDLE_SEARCH_PERIOD);
}

static void on_hello(void *context, struct pending_client *pending)
{
    struct server *server = context;

    array_for_each (session, &server->sessions)
        session_release_replaced(*session, pending);

    struct session *session = choose_session(server, &pending->process);
    if (session && (session->owner.user == 0 || session->owner.user == pending->rights->user))
        session_add_client(session, pending);
}

static void on_mismatch(void *context, const struct process *process, uint32_t version)
{
    struct session *session = choose_session(context, process);

    if (session)
        session_note_mismatch(session, process, version);
}

static bool is_busy(const struct server *server)
{
    array_for_each (session, &server->sessions)
        if ((*session)->state != SESSION_ENDED)
            return true;
    return false;
}

static void on_request(void *context, struct control_request *incoming)
{
    struct server *server = context;

    control_handle(server, incoming);
    if (server->options.is_temporary && !is_busy(server))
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

    log_outcome(session, job);
    if (job->kind != JOB_FINISH) {
        control_job_done(server, session, job);
        return;
    }

    if (server->is_stopping && job->status < 0)
        server->status = job->status;
    search(server);
    if (server->options.hooks)
        server->options.hooks->on_session_ended(server->options.context, session);
    uid_t user = session->owner.user;
    control_session_ended(server, session);
    forget_excess(server, user);
    malloc_trim(0);
    if ((server->is_stopping || server->options.is_temporary) && !is_busy(server))
        event_base_loopbreak(server->base);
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
                         const struct rights *owner, int folder, struct session **session,
                         struct error *error)
{
    struct session_options options = {
        server->base, settings,    owner,  server->session_id, folder,
        false,        on_job_done, server, server->is_pushed,
    };
    struct targets targets = {0};

    search(server);
    int result = check_quota(server, owner->user, error);
    if (result == 0)
        result = targets_resolve(&targets, settings, owner->user, &server->endpoint->paths, error);
    if (result < 0) {
        if (folder >= 0)
            close(folder);
        return result;
    }

    snprintf(options.session_id.name, sizeof options.session_id.name, "s%u",
             server->sessions_started + 1);
    result = session_create(session, &options, error);
    if (result < 0) {
        targets_free(&targets);
        return result;
    }

    server->sessions_started++;
    (*session)->targets = targets;
    *array_push(&server->sessions) = *session;
    error_print("%s started by user %u, on %s", id_of(*session), owner->user, targets.label);
    event_add(server->timer, &TICK);
    search(server);
    return 0;
}

void server_stop_session(struct server *server, struct session *session, const char *reason)
{
    session_stop(session, reason);
    search(server);
}

static void on_tick(evutil_socket_t fd, short events, void *argument)
{
    struct server *server = argument;

    (void)fd, (void)events;
    if (budget_enforce(&server->budget, server->sessions.items, server->sessions.count) ||
        units_now() >= server->next_search)
        search(server);
    if (server->options.is_temporary && !is_busy(server) &&
        units_now() > server->start_time + FIRST_REQUEST_LIMIT)
        event_base_loopbreak(server->base);

    // An idle daemon has only stale files to sweep.
    bool is_idle = !is_busy(server) && !server->options.is_temporary;
    event_add(server->timer, is_idle ? &(struct timeval){IDLE_SEARCH_PERIOD / SECOND} : &TICK);
}

static void on_signal(evutil_socket_t number, short events, void *argument)
{
    struct server *server = argument;

    (void)number, (void)events;
    if (server->is_stopping) {
        error_print("stopping at once; recordings end at their last snapshot");
        _exit(EXIT_FAILURE);
    }

    server->is_stopping = true;
    array_for_each (session, &server->sessions)
        session_stop(*session, "the daemon was stopped");
    search(server);
    if (!is_busy(server))
        event_base_loopbreak(server->base);
}

static void run_loop(struct server *server)
{
    const struct server_hooks *hooks = server->options.hooks;
    struct error error;

    error_print("listening on %s", server->endpoint->paths.socket);
    if (hooks && (server->status = hooks->start(server->options.context, server, &error)) < 0)
        error_print("%s", error.text);
    // A session can start in the very callback in which the loop was told to end.
    while (server->status >= 0 && event_base_dispatch(server->base) == 0 && is_busy(server))
        continue;
    if (hooks)
        hooks->stop(server->options.context);
}

static void serve(struct server *server)
{
    static const int ending_signals[] = {SIGTERM, SIGINT, SIGHUP};
    struct listener_handlers handlers = {on_hello, on_mismatch, on_request, server};
    struct event *signals[COUNT_OF(ending_signals)];

    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction action;
        sigaction(ending_signals[i], NULL, &action);
        signals[i] = evsignal_new(server->base, ending_signals[i], on_signal, server);
        if (ending_signals[i] != SIGHUP || action.sa_handler != SIG_IGN) // as under nohup
            event_add(signals[i], NULL);
    }
    server->listener = listener_create(server->base, server->endpoint->socket, &handlers);
    server->timer = evtimer_new(server->base, on_tick, server);
    event_add(server->timer, &TICK);

    run_loop(server);

    event_free(server->timer);
    listener_destroy(server->listener);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        event_free(signals[i]);
}

int server_run(struct endpoint *endpoint, const struct server_options *options)
{
    struct process self;

    process_read(getpid(), &self);
    struct server server = {
        .options = *options,
        .endpoint = endpoint,
        .base = listener_create_base(),
        .session_id = {self.start, (uint32_t)self.pid},
        .budget = {.limit = options->max_memory},
        .start_time = units_now(),
    };

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (server.base)
        serve(&server);
    else
        error_print("cannot start an event loop: %s", strerror(errno));
    endpoint_remove(endpoint);

    while (server.sessions.count > 0)
        server_forget_session(&server, server.sessions.items[0]);
    array_free(&server.sessions);
    array_free(&server.waiters);
    if (!server.base)
        return -ENOMEM;
    event_base_free(server.base);
    return server.status;
}
