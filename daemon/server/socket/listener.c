#include "daemon/server/socket/listener.h"

#include <errno.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "common/record.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/process/descriptor.h"
#include "daemon/server/socket/wire.h"

// One user cannot use up the daemon's descriptors with connections that say nothing.
enum { MOST_PEERS_PER_USER = 256 };

static const struct timeval FIRST_MESSAGE_LIMIT = {10, 0};
static const struct timeval ACCEPT_PAUSE = {0, 20000};
static const uint64_t SLOWEST_HELLO = 5 * SECOND;

struct peer {
    TAILQ_ENTRY(peer) link;
    struct listener *listener;
    struct event *readable, *deadline;
    int socket, file;
    pid_t pid;
    uint64_t arrival;
    bool is_adopted;
    struct rights rights;
    ARRAY(uint8_t) bytes;
};

struct listener {
    struct event_base *base;
    struct listener_handlers handlers;
    int socket;
    struct event *acceptable, *pause;
    TAILQ_HEAD(, peer) peers; // oldest first
};

static void drop(struct peer *peer)
{
    TAILQ_REMOVE(&peer->listener->peers, peer, link);
    event_free(peer->readable);
    event_free(peer->deadline);
    descriptor_close(peer->socket);
    descriptor_close(peer->file);
    rights_free(&peer->rights);
    array_free(&peer->bytes);
    free(peer);
}

// The length of the first message, as far as its bytes so far tell. 0 if they are none of ours.
static size_t message_size(const struct peer *peer)
{
    struct control_header header;

    if (peer->bytes.count < sizeof header)
        return sizeof header;
    memcpy(&header, peer->bytes.items, sizeof header);
    if (header.magic == STREAM_MAGIC)
        return header.size == STREAM_VERSION ? sizeof(struct hello) : sizeof header;
    if (header.magic == CONTROL_MAGIC && header.size <= MAX_CONTROL_MESSAGE)
        return sizeof header + header.size;
    return 0;
}

static void deliver(struct peer *peer)
{
    const struct listener_handlers *handlers = &peer->listener->handlers;
    const size_t header_size = sizeof(struct control_header);
    struct hello hello = {0};

    event_del(peer->readable);
    memcpy(&hello, peer->bytes.items,
           peer->bytes.count < sizeof hello ? peer->bytes.count : sizeof hello);

    if (hello.magic == STREAM_MAGIC) {
        struct pending_client pending = {peer->socket, hello.version, hello.flags, hello.obstacle,
                                         .rights = &peer->rights};
        errno = 0;
        bool is_known = process_read(peer->pid, &pending.process);
        if (!is_known && errno == EMFILE) {
            close(descriptor_take(&pending.socket));
            is_known = process_read(peer->pid, &pending.process);
        }
        if (is_known)
            handlers->on_hello(handlers->context, &pending);
        peer->socket = pending.socket;
    } else if (handlers->on_request && !peer->is_adopted) {
        struct control_request incoming = {peer->socket,
                                           peer->file,
                                           &peer->rights,
                                           peer->bytes.items + header_size,
                                           peer->bytes.count - header_size,
                                           peer->pid};
        handlers->on_request(handlers->context, &incoming);
        peer->socket = incoming.socket;
        peer->file = incoming.file;
    }
}

static void on_readable(evutil_socket_t fd, short events, void *argument)
{
    struct peer *peer = argument;
    size_t size;

    (void)fd, (void)events;
    while ((size = message_size(peer)) > peer->bytes.count) {
        size_t wanted = size - peer->bytes.count;
        ssize_t received = wire_receive(peer->socket, array_extend(&peer->bytes, wanted), wanted,
                                        MSG_DONTWAIT, &peer->file);
        peer->bytes.count -= wanted - (received > 0 ? (size_t)received : 0);
        if (received == -EAGAIN || received == -EINTR)
            return;
        if (received <= 0)
            break;
    }

    if (size == peer->bytes.count)
        deliver(peer);
    drop(peer);
}

static void on_deadline(evutil_socket_t fd, short events, void *argument)
{
    (void)fd, (void)events;
    drop(argument);
}

// New connections wait in the socket's backlog meanwhile, where they take no descriptor.
static void pause_accepting(struct listener *listener)
{
    event_del(listener->acceptable);
    evtimer_add(listener->pause, &ACCEPT_PAUSE);
}

// When a great many processes start at once, each may wait long for a processor between its
// connection and its hello. None of them has two connections, though.
static void make_room_for(const struct peer *newcomer)
{
    struct peer *oldest = NULL;
    struct peer *twin = NULL;
    struct peer *peer;
    unsigned count = 0;

    TAILQ_FOREACH(peer, &newcomer->listener->peers, link)
    {
        if (peer->rights.user == newcomer->rights.user && count++ == 0)
            oldest = peer;
        if (peer->pid == newcomer->pid && !twin)
            twin = peer;
    }
    if (count < MOST_PEERS_PER_USER)
        return;

    if (twin || newcomer->arrival - oldest->arrival > SLOWEST_HELLO)
        drop(twin ? twin : oldest);
    else
        pause_accepting(newcomer->listener);
}

// `forwarder` is NULL for a connection that we have accepted ourselves.
static void add_peer(struct listener *listener, int socket, const uid_t *forwarder)
{
    struct peer *peer = memory_zeroed(1, sizeof *peer);

    *peer =
        (struct peer){.listener = listener, .socket = socket, .file = -1, .arrival = units_now()};
    peer->readable = event_new(listener->base, socket, EV_READ | EV_PERSIST, on_readable, peer);
    peer->deadline = evtimer_new(listener->base, on_deadline, peer);
    event_add(peer->readable, NULL);
    evtimer_add(peer->deadline, &FIRST_MESSAGE_LIMIT);

    bool is_known = rights_of_peer(socket, &peer->rights, &peer->pid) == 0;
    peer->is_adopted = forwarder;
    is_known &= !forwarder || *forwarder == 0 || *forwarder == peer->rights.user;
    make_room_for(peer);
    TAILQ_INSERT_TAIL(&listener->peers, peer, link);
    if (is_known)
        on_readable(socket, EV_READ, peer);
    else
        drop(peer);
}

void listener_adopt(struct listener *listener, int socket, uid_t user)
{
    if (descriptor_may_keep(socket, DESCRIPTOR_NEEDED))
        add_peer(listener, socket, &user);
    else
        close(socket);
}

static void on_acceptable(evutil_socket_t fd, short events, void *argument)
{
    enum { MOST_AT_ONCE = 128 };
    struct listener *listener = argument;

    (void)events;
    for (int i = 0; i < MOST_AT_ONCE; i++) {
        int socket = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        // Out of descriptors, the socket would stay readable and the loop would spin.
        if (socket < 0 && errno != EAGAIN)
            pause_accepting(listener);
        if (socket < 0)
            return;

        bool is_scarce = !descriptor_may_keep(socket, DESCRIPTOR_NEEDED);
        add_peer(listener, socket, NULL);
        if (is_scarce && !TAILQ_EMPTY(&listener->peers))
            pause_accepting(listener);
        if (evtimer_pending(listener->pause, NULL))
            return;
    }
}

static void on_pause_over(evutil_socket_t fd, short events, void *argument)
{
    (void)fd, (void)events;
    event_add(((struct listener *)argument)->acceptable, NULL);
}

struct listener *listener_create(struct event_base *base, int socket,
                                 const struct listener_handlers *handlers)
{
    struct listener *listener = memory_zeroed(1, sizeof *listener);

    *listener = (struct listener){base, *handlers, socket};
    TAILQ_INIT(&listener->peers);
    listener->acceptable = event_new(base, socket, EV_READ | EV_PERSIST, on_acceptable, listener);
    listener->pause = evtimer_new(base, on_pause_over, listener);
    event_add(listener->acceptable, NULL);
    return listener;
}

void listener_turn_away(struct listener *listener, void (*visit)(void *context, pid_t pid),
                        void *context)
{
    for (struct peer *peer = TAILQ_FIRST(&listener->peers), *next; peer; peer = next) {
        next = TAILQ_NEXT(peer, link);
        visit(context, peer->pid);
        drop(peer);
    }

    // No backlog is longer, and processes that keep coming must not hold us here.
    for (int i = 0; i < SOMAXCONN; i++) {
        int socket = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC);
        struct rights rights = {0};
        pid_t pid;
        if (socket < 0)
            return;
        if (rights_of_peer(socket, &rights, &pid) == 0)
            visit(context, pid);
        rights_free(&rights);
        close(socket);
    }
}

void listener_destroy(struct listener *listener)
{
    for (struct peer *peer = TAILQ_FIRST(&listener->peers), *next; peer; peer = next) {
        next = TAILQ_NEXT(peer, link);
        drop(peer);
    }
    event_free(listener->acceptable);
    event_free(listener->pause);
    close(listener->socket);
    free(listener);
}

struct event_base *listener_create_base(void)
{
    enum { DESCRIPTORS_OF_A_BASE = 4 };

    // Without them libevent would exit.
    descriptor_raise_limit();
    if (!descriptor_are_free(DESCRIPTORS_OF_A_BASE)) {
        errno = EMFILE;
        return NULL;
    }

    struct event_config *config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_IGNORE_ENV |
                                      EVENT_BASE_FLAG_NO_CACHE_TIME);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}
