#include "daemon/server/control.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/intake/scans.h"
#include "daemon/process/descriptor.h"
#include "daemon/server/socket/wire.h"

enum { MOST_WAITERS_PER_SESSION = 16, MOST_LISTED = 128, LONGEST_SNAPSHOT_NAME = 64 };
enum { MOST_NOTES = 64 };

// A connection that is owed a reply about a session.
struct waiter {
    struct server *server;
    struct session *session;
    int socket;
    bool collects;          // the session is forgotten once this has its recording
    struct event *readable; // for a tied session, or for FORWARD
};

static void describe(Control__Session *entry, const struct session *session)
{
    bool is_running = session->state == SESSION_RUNNING;

    control__session__init(entry);
    entry->id = (char *)session->config.session_id.name;
    entry->daemon_pid = session->config.session_id.daemon_pid;
    entry->user = session->owner.user;
    entry->targets = session->targets.label;
    entry->file = session->file_label;
    entry->age = (is_running ? units_now() : session->end_time) - session->start_time;
    entry->processes = (uint32_t)session->clients.count;
    entry->descendants = descendants_count(&session->targets.descendants);
    entry->samples = session_figures(session).samples;
    if (!is_running)
        entry->ended_because = session->ended_because;
}

// A peer that does not read its reply loses it. Replies fit in a socket's buffer.
static void send_reply(int socket, Control__Reply *reply, int recording)
{
    reply->version = CONTROL_VERSION;
    wire_send_message(socket, &reply->base, recording);
}

// Each reader gets a position of its own in the file, and no right to write. On NFS not even root
// can open a private file, so its owner does.
static int reopen_recording(const struct session *session, int recording)
{
    rights_assume(&session->owner);
    int copy = process_reopen(recording, O_RDONLY);
    rights_resume();
    return copy;
}

static void reply_about(int socket, const struct session *session, int recording, const char *error,
                        const char *snapshot_name)
{
    Control__Reply reply = CONTROL__REPLY__INIT;
    Control__Session entry;
    Control__Session *entries[] = {&entry};

    describe(&entry, session);
    reply.sessions = entries;
    reply.n_sessions = 1;
    if (error)
        reply.error = (char *)error;
    if (snapshot_name)
        reply.snapshot_name = (char *)snapshot_name;

    int copy = reopen_recording(session, recording);
    send_reply(socket, &reply, copy);
    descriptor_close(copy);
}

static struct waiter *add_waiter(struct server *server, struct session *session,
                                 struct control_request *incoming)
{
    struct waiter *waiter = memory_zeroed(1, sizeof *waiter);

    *waiter = (struct waiter){server, session, descriptor_take(&incoming->socket)};
    *array_push(&session->waiters) = waiter;
    return waiter;
}

static void remove_waiter(struct session *session, struct waiter *waiter)
{
    array_for_each (entry, &session->waiters)
        if (*entry == waiter)
            *entry = session->waiters.items[--session->waiters.count];
    if (waiter->readable)
        event_free(waiter->readable);
    close(waiter->socket);
    free(waiter);
}

// It may forget the session.
static void reply_with_end(struct server *server, struct session *session)
{
    bool is_collected = false;

    for (size_t i = session->waiters.count; i-- > 0;) {
        struct waiter *waiter = session->waiters.items[i];
        reply_about(waiter->socket, session, session->recording,
                    session->status < 0 ? session->error.text : NULL, NULL);
        is_collected |= waiter->collects;
        remove_waiter(session, waiter);
    }
    if (is_collected)
        server_forget_session(server, session);
}

void control_reply(struct server *server, struct session *session, struct job *job)
{
    struct waiter *waiter = job->waiter;

    if (job->kind == JOB_FINISH) {
        reply_with_end(server, session);
    } else if (waiter) {
        reply_about(waiter->socket, session, job->result, job->status < 0 ? job->error.text : NULL,
                    job->snapshot_name);
        remove_waiter(session, waiter);
    }
}

static void list_sessions(const struct server *server, const struct control_request *incoming)
{
    Control__Reply reply = CONTROL__REPLY__INIT;
    Control__Session entries[MOST_LISTED];
    Control__Session *pointers[MOST_LISTED];
    uid_t user = incoming->rights->user;

    reply.sessions = pointers;
    array_for_each (session, &server->sessions) {
        if ((user == 0 || (*session)->owner.user == user) && reply.n_sessions < MOST_LISTED) {
            describe(&entries[reply.n_sessions], *session);
            pointers[reply.n_sessions] = &entries[reply.n_sessions];
            reply.n_sessions++;
        }
    }
    send_reply(incoming->socket, &reply, -1);
}

static void stop_session(const struct waiter *waiter, const char *reason)
{
    session_stop(waiter->session, reason);
    server_search(waiter->server);
}

static void on_tied_socket_closed(evutil_socket_t fd, short events, void *argument)
{
    struct waiter *waiter = argument;

    (void)fd, (void)events;
    stop_session(waiter, "the command that started it ended it");
}

static int start_session(struct server *server, struct control_request *incoming,
                         const Control__Request *request, struct error *error)
{
    const Control__Settings *settings = request->settings;
    struct session *session;

    if (!settings || (!settings->n_pids && !settings->n_names && !settings->all))
        return error_set(error, EINVAL, "a session needs a target: -p, -n or --all");
    int result = server_start_session(server, settings, incoming->rights, incoming->pid,
                                      &incoming->file, &session, error);
    if (result < 0)
        return result;

    reply_about(incoming->socket, session, -1, NULL, NULL);
    if (request->is_tied) {
        struct waiter *waiter = add_waiter(server, session, incoming);
        waiter->collects = true;
        waiter->readable =
            event_new(server->base, waiter->socket, EV_READ, on_tied_socket_closed, waiter);
        event_add(waiter->readable, NULL);
    }
    return 0;
}

static void on_forwarded(evutil_socket_t fd, short events, void *argument)
{
    struct waiter *waiter = argument;
    struct session *session = waiter->session;
    int connection = -1;
    ssize_t received = wire_receive(fd, &(char){0}, 1, MSG_DONTWAIT, &connection);

    (void)events;
    if (connection >= 0)
        listener_adopt(waiter->server->listener, connection, session->owner.user);
    if (received > 0 || received == -EAGAIN || received == -EINTR)
        return;

    // Anyone may take the name of the command's socket now.
    array_for_each (client, &session->clients)
        (*client)->ring.status->is_forwarder_gone = 1;
    remove_waiter(session, waiter);
}

static int help_attach(struct server *server, struct session *session,
                       struct control_request *incoming, const Control__Request *request,
                       struct error *error)
{
    if (session->state != SESSION_RUNNING) {
        reply_about(incoming->socket, session, -1, NULL, NULL); // which says why it ended
        return 0;
    }
    if (request->action == CONTROL__REQUEST__ACTION__NOTE &&
        session->outside_notes++ < MOST_NOTES) {
        error_set(error, 0, "%s", request->loss);
        session_note(session, true, error->text);
        session_excuse(session, (pid_t)request->lost_pid);
    }

    reply_about(incoming->socket, session, -1, NULL, NULL);
    if (request->action == CONTROL__REQUEST__ACTION__FORWARD) {
        struct waiter *waiter = add_waiter(server, session, incoming);
        waiter->readable =
            event_new(server->base, waiter->socket, EV_READ | EV_PERSIST, on_forwarded, waiter);
        event_add(waiter->readable, NULL);
    }
    return 0;
}

// Addresses are the process's secrets, and it may have become privileged since it joined.
static struct client *find_next_open(const struct session *session, uint32_t from)
{
    struct client *next = NULL;
    struct process process;

    array_for_each (client, &session->clients)
        if ((uint32_t)(*client)->pid >= from && (!next || (*client)->pid < next->pid) &&
            process_read((*client)->pid, &process) &&
            process_is_open_to(&process, session->owner.user))
            next = *client;
    return next;
}

static int list_blocks(struct session *session, const struct control_request *incoming,
                       uint32_t from, struct error *error)
{
    struct client *client = find_next_open(session, from);
    struct scan scan = {0};
    int file = -1;

    if (client) {
        session_list_blocks(session, client, &scan);
        file = scan_write(&scan);
        scan_free(&scan);
    }
    if (client && file < 0)
        return error_set(error, -file, "the daemon cannot list the blocks of %d: %m", client->pid);
    reply_about(incoming->socket, session, file, NULL, NULL);
    descriptor_close(file);
    return 0;
}

// The process may have ended meanwhile, or called exec.
static int take_scan(struct session *session, const struct control_request *incoming, uint32_t pid,
                     struct error *error)
{
    struct client *client = session_find_client(session, (pid_t)pid);
    struct scan scan = {0};

    if (client && scan_is_anothers(incoming->file, client->seed))
        client = NULL;
    if (client && !scan_read(incoming->file, intake_most_blocks(client->intake), &scan))
        return error_set(error, EPROTO, "the daemon could not read the leaks of %u", pid);
    if (client)
        session_take_scan(session, client, &scan);
    scan_free(&scan);
    reply_about(incoming->socket, session, -1, NULL, NULL);
    return 0;
}

static int act_on_session(struct server *server, struct control_request *incoming,
                          const Control__Request *request, struct error *error)
{
    struct session *session = server_find_session(server, request->session, incoming->rights->user);
    bool stops = request->action == CONTROL__REQUEST__ACTION__STOP;

    if (!session)
        return error_set(error, ENOENT,
                         "you have no session '%.32s'; 'heaptap sessions' lists them",
                         request->session);
    if (strlen(request->snapshot_name) > LONGEST_SNAPSHOT_NAME)
        return error_set(error, EINVAL, "a snapshot's name may have %d bytes",
                         LONGEST_SNAPSHOT_NAME);
    if (session->waiters.count >= MOST_WAITERS_PER_SESSION)
        return error_set(error, EBUSY, "session %s has %zu requests waiting; try again later",
                         request->session, session->waiters.count);

    if (request->action == CONTROL__REQUEST__ACTION__FORWARD ||
        request->action == CONTROL__REQUEST__ACTION__NOTE)
        return help_attach(server, session, incoming, request, error);
    if (request->action == CONTROL__REQUEST__ACTION__LIST_BLOCKS)
        return list_blocks(session, incoming, request->pid, error);
    if (request->action == CONTROL__REQUEST__ACTION__TAKE_SCAN)
        return take_scan(session, incoming, request->pid, error);

    struct waiter *waiter = add_waiter(server, session, incoming);
    waiter->collects = stops;
    if (session->state == SESSION_ENDED)
        reply_with_end(server, session);
    else if (stops)
        stop_session(waiter, "it was stopped");
    else if (session->state == SESSION_RUNNING)
        session_request(session,
                        request->action == CONTROL__REQUEST__ACTION__DUMP ? JOB_DUMP : JOB_PEEK,
                        request->snapshot_name, NULL, waiter);
    return 0;
}

static int dispatch(struct server *server, struct control_request *incoming,
                    const Control__Request *request, struct error *error)
{
    uid_t user = incoming->rights->user;

    if (!request)
        return error_set(error, EPROTO, "the daemon could not read the request");
    if (request->version != CONTROL_VERSION)
        return error_set(error, EPROTO,
                         "the daemon speaks version %u and this heaptap version %u; restart "
                         "heaptapd from the same release as heaptap",
                         CONTROL_VERSION, request->version);
    if (geteuid() != 0 && user != geteuid())
        return error_set(error, EPERM,
                         "this daemon serves user %u alone; run heaptap as that user, or start a "
                         "daemon of your own",
                         geteuid());

    switch (request->action) {
    case CONTROL__REQUEST__ACTION__LIST:
        list_sessions(server, incoming);
        return 0;
    case CONTROL__REQUEST__ACTION__START:
        return start_session(server, incoming, request, error);
    case CONTROL__REQUEST__ACTION__DUMP:
    case CONTROL__REQUEST__ACTION__PEEK:
    case CONTROL__REQUEST__ACTION__STOP:
    case CONTROL__REQUEST__ACTION__FORWARD:
    case CONTROL__REQUEST__ACTION__NOTE:
    case CONTROL__REQUEST__ACTION__LIST_BLOCKS:
    case CONTROL__REQUEST__ACTION__TAKE_SCAN:
        return act_on_session(server, incoming, request, error);
    default:
        return error_set(error, EPROTO, "the daemon does not know that request; restart heaptapd");
    }
}

void control_handle(struct server *server, struct control_request *incoming)
{
    Control__Request *request = control__request__unpack(NULL, incoming->size, incoming->bytes);
    struct error error;

    if (dispatch(server, incoming, request, &error) < 0) {
        Control__Reply reply = CONTROL__REPLY__INIT;
        reply.error = error.text;
        send_reply(incoming->socket, &reply, -1);
    }
    control__request__free_unpacked(request, NULL);
}
