#include "daemon/fleet/http/connections.h"

#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>

#include "daemon/base/memory.h"

enum { MOST_CONNECTIONS = 64, REQUEST_SECONDS = 5, MOST_BUFFERED = 64 << 10 };

static const struct timeval ACCEPT_PAUSE = {0, 50000};

struct connection {
    struct connections *all;
    struct bufferevent *stream;
    struct evhttp_connection *http; // NULL until it is adopted
    struct event *timer;
};

static void release(struct connection *connection)
{
    event_free(connection->timer);
    free(connection);
}

static void forget(struct connection *connection)
{
    struct connections *all = connection->all;

    array_for_each (entry, &all->open)
        if (*entry == connection)
            *entry = all->open.items[--all->open.count];
    release(connection);
    evconnlistener_enable(all->listener);
}

static void on_close(struct evhttp_connection *http, void *argument)
{
    (void)http;
    forget(argument);
}

// evhttp names a connection only once its request is whole, but its stream's callbacks know it.
static void adopt(struct connection *connection)
{
    void *owner;

    bufferevent_getcb(connection->stream, NULL, NULL, NULL, &owner);
    bufferevent_decref(connection->stream);
    connection->http = owner;
    if (!owner) {
        forget(connection);
        return;
    }
    evhttp_connection_set_closecb(connection->http, on_close, connection);
    event_add(connection->timer, &(struct timeval){REQUEST_SECONDS});
}

static void on_timer(evutil_socket_t fd, short events, void *argument)
{
    struct connection *connection = argument;

    (void)fd, (void)events;
    if (connection->http)
        evhttp_connection_free(connection->http);
    else
        adopt(connection);
}

static struct bufferevent *on_accept(struct event_base *base, void *argument)
{
    struct connections *all = argument;
    struct bufferevent *stream = bufferevent_socket_new(base, -1, 0);
    if (!stream)
        return NULL;

    struct connection *connection = memory_zeroed(1, sizeof *connection);
    *connection = (struct connection){all, stream, NULL, evtimer_new(base, on_timer, connection)};
    bufferevent_incref(stream);
    bufferevent_setwatermark(stream, EV_READ, 0, MOST_BUFFERED);

    // An active event runs before the loop next polls, so before the first byte is read.
    event_active(connection->timer, EV_TIMEOUT, 0);
    *array_push(&all->open) = connection;
    if (all->open.count >= MOST_CONNECTIONS)
        evconnlistener_disable(all->listener);
    return stream;
}

static void on_pause_over(evutil_socket_t fd, short events, void *listener)
{
    (void)fd, (void)events;
    evconnlistener_enable(listener);
}

// Out of descriptors, the socket would stay readable, and the loop would spin and fill the log.
static void on_accept_failure(struct evconnlistener *listener, void *argument)
{
    (void)argument;
    if (event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, on_pause_over, listener,
                        &ACCEPT_PAUSE) == 0)
        evconnlistener_disable(listener);
}

void connections_watch(struct connections *connections, struct evhttp *server,
                       struct evconnlistener *listener)
{
    connections->listener = listener;
    evconnlistener_set_error_cb(listener, on_accept_failure);
    evhttp_set_bevcb(server, on_accept, connections);
}

void connections_stop(struct connections *connections)
{
    array_for_each (connection, &connections->open) {
        if ((*connection)->http)
            evhttp_connection_set_closecb((*connection)->http, NULL, NULL);
        else
            bufferevent_decref((*connection)->stream);
        release(*connection);
    }
    array_free(&connections->open);
}

void connections_set_timeout(struct connections *connections, struct evhttp_request *request,
                             const struct timeval *timeout)
{
    // NULL if the client has gone.
    struct evhttp_connection *http = evhttp_request_get_connection(request);

    array_for_each (connection, &connections->open) {
        if (!http || (*connection)->http != http)
            continue;
        if (timeout)
            event_add((*connection)->timer, timeout);
        else
            event_del((*connection)->timer);
    }
}
