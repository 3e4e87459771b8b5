// The daemon's event loop: its socket, its timer and its signals.
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/server/control.h"
#include "daemon/server/session/shared_memory.h"

static const uint64_t FIRST_REQUEST_LIMIT = 10 * SECOND;

static void on_hello(void *context, struct pending_client *pending)
{
    struct server *server = context;

    array_for_each (session, &server->sessions)
        session_trace_hello(*session, &pending->process);

    struct session *chosen = server_choose_session(server, &pending->process);
    if (pending->version != STREAM_VERSION) {
        if (chosen)
            session_note_mismatch(chosen, pending);
        return;
    }

    array_for_each (session, &server->sessions)
        session_release_replaced(*session, pending);
    if (chosen && (chosen->owner.user == 0 || chosen->owner.user == pending->rights->user)) {
        session_add_client(chosen, pending);
        server_note_taken(server, chosen, &pending->process);
    }
}

static void on_request(void *context, struct control_request *incoming)
{
    control_handle(context, incoming);
    server_exit_if_idle(context);
}

static void on_tick(evutil_socket_t fd, short events, void *argument)
{
    struct server *server = argument;

    (void)fd, (void)events;
    if (budget_enforce(server) || units_now() >= server->next_search)
        server_search(server);
    if (units_now() > server->start_time + FIRST_REQUEST_LIMIT)
        server_exit_if_idle(server);

    // An idle daemon has only stale files to sweep.
    bool is_idle = !server_is_busy(server) && !server->options.is_temporary;
    event_add(server->timer, is_idle ? &(struct timeval){IDLE_SEARCH_PERIOD / SECOND} : TICK);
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
    server_search(server);
    server_exit_if_idle(server);
}

static void run_loop(struct server *server)
{
    const struct server_hooks *hooks = server->options.hooks;
    struct error error;

    error_print("listening on %s", server->endpoint->paths.socket);
    if (hooks && (server->status = hooks->start(hooks->context, server, &error)) < 0)
        error_print("%s", error.text);
    // A session can start in the very callback in which the loop was told to end.
    while (server->status >= 0 && event_base_dispatch(server->base) == 0 && server_is_busy(server))
        continue;
    if (hooks)
        hooks->stop(hooks->context);
}

static void serve(struct server *server)
{
    static const int ending_signals[] = {SIGTERM, SIGINT, SIGHUP};
    struct listener_handlers handlers = {on_hello, on_request, server};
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
    event_add(server->timer, TICK);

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
        .reply = control_reply,
        .start_time = units_now(),
    };

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    shared_lifeline();
    if (server.base)
        serve(&server);
    else
        error_print("cannot start an event loop: %s", strerror(errno));
    endpoint_remove(endpoint);

    while (server.sessions.count > 0)
        server_forget_session(&server, server.sessions.items[0]);
    array_free(&server.sessions);
    if (!server.base)
        return -ENOMEM;
    event_base_free(server.base);
    return server.status;
}
