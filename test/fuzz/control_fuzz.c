// An input is a series of control requests, each after two bytes: its length, then its flags. They
// go to a new server whose socket and folders are in a temporary directory. Each must get a reply
// that decodes, and the server must leave no descriptor open.
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/process/descriptor.h"
#include "daemon/server/control.h"
#include "daemon/server/socket/wire.h"
#include "test/fuzz/fuzz.h"

enum { MOST_REQUESTS = 40, MOST_DESCRIPTORS = 256 };
enum { WITH_FOLDER = 1, FROM_ANOTHER_USER = 2, HANGS_UP = 4, THEN_PAUSE = 8 };

static char directory[] = "/tmp/heaptap-fuzz-XXXXXX";
static char *outputs;
static struct endpoint endpoint;

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_tree(const char *path)
{
    nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void tear_down(void)
{
    remove_tree(directory);
}

static void set_up(void)
{
    struct runtime_paths paths;
    struct error error;

    REQUIRE(mkdtemp(directory));
    atexit(tear_down);
    signal(SIGPIPE, SIG_IGN);
    outputs = memory_format("%s/outputs", directory);

    char *socket = memory_format("%s/socket", directory);
    if (endpoint_find_paths(&paths, socket, &error) < 0 ||
        endpoint_open(&endpoint, &paths, &error) < 0)
        fuzz_fail("endpoint_open", error.text);
    free(socket);
}

// However wrong the server is, a request reaches no other process and no file outside the
// directory. Returns the new size, which is that of the same bytes if they name neither.
static size_t confine(const uint8_t *bytes, size_t size, uint8_t **confined)
{
    Control__Request *request = control__request__unpack(NULL, size, bytes);
    Control__Settings *settings = request ? request->settings : NULL;

    if (settings) {
        for (size_t i = 0; i < settings->n_pids; i++)
            settings->pids[i] = settings->pids[i] % 2 ? (uint32_t)getpid() : INT_MAX;
        for (char *slash; (slash = strchr(settings->file_name, '/'));)
            *slash = '_';
        *confined = memory_zeroed(control__request__get_packed_size(request), 1);
        size = control__request__pack(request, *confined);
    } else {
        *confined = memcpy(memory_zeroed(size, 1), bytes, size);
    }
    control__request__free_unpacked(request, NULL);
    return size;
}

// Returns our end of the connection, or -1 if we hung up.
static int send_request(struct server *server, const uint8_t *bytes, size_t size, uint8_t flags)
{
    struct rights rights = {geteuid() + !!(flags & FROM_ANOTHER_USER), getegid()};
    struct control_request incoming = {.file = -1, .rights = &rights};
    uint8_t *confined;
    int ends[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    incoming.socket = ends[1];
    incoming.size = confine(bytes, size, &confined);
    incoming.bytes = confined;
    if (flags & WITH_FOLDER)
        incoming.file = open(outputs, O_PATH | O_DIRECTORY);

    control_handle(server, &incoming);
    descriptor_close(incoming.socket);
    descriptor_close(incoming.file);
    free(confined);

    if (!(flags & HANGS_UP))
        return ends[0];
    close(ends[0]);
    return -1;
}

static void check_reply(int socket)
{
    static uint8_t body[MAX_CONTROL_MESSAGE];
    struct control_header header;

    // read() has the kernel close a descriptor that comes with the reply.
    REQUIRE(read(socket, &header, sizeof header) == sizeof header);
    REQUIRE(header.magic == CONTROL_MAGIC && header.size <= sizeof body);
    REQUIRE(read(socket, body, header.size) == header.size);

    Control__Reply *reply = control__reply__unpack(NULL, header.size, body);
    REQUIRE(reply && reply->version == CONTROL_VERSION);
    control__reply__free_unpacked(reply, NULL);
}

static bool is_at_work(const struct server *server)
{
    array_for_each (session, &server->sessions)
        if ((*session)->archive && archive_backlog((*session)->archive) > 0)
            return true;
    return false;
}

static void let_work_finish(struct server *server)
{
    event_base_loop(server->base, EVLOOP_NONBLOCK);
    while (is_at_work(server))
        event_base_loop(server->base, EVLOOP_ONCE);
}

static void ignore_tick(evutil_socket_t fd, short events, void *argument)
{
    (void)fd, (void)events, (void)argument;
}

static void shut_down(struct server *server)
{
    array_for_each (session, &server->sessions)
        session_stop(*session, "the input ended");
    let_work_finish(server);

    while (server->sessions.count > 0) {
        REQUIRE(server->sessions.items[0]->waiters.count == 0);
        server_forget_session(server, server->sessions.items[0]);
    }
    array_free(&server->sessions);
    event_free(server->timer);
    event_base_free(server->base);
}

static void serve(const uint8_t *bytes, size_t size)
{
    struct server server = {
        .endpoint = &endpoint, .base = listener_create_base(), .reply = control_reply};
    int sockets[MOST_REQUESTS];
    size_t count = 0;

    server.timer = evtimer_new(server.base, ignore_tick, NULL);
    for (size_t at = 0; at + 2 <= size && count < MOST_REQUESTS; at += 2 + bytes[at]) {
        size_t left = size - at - 2;
        uint8_t flags = bytes[at + 1];
        sockets[count++] =
            send_request(&server, bytes + at + 2, bytes[at] < left ? bytes[at] : left, flags);
        if (flags & THEN_PAUSE)
            let_work_finish(&server);
    }
    shut_down(&server);

    for (size_t i = 0; i < count; i++) {
        if (sockets[i] >= 0) {
            check_reply(sockets[i]);
            close(sockets[i]);
        }
    }
}

static int count_descriptors(void)
{
    int count = 0;

    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (!outputs)
        set_up();

    int descriptors = count_descriptors();
    REQUIRE(mkdir(outputs, S_IRWXU) == 0);
    serve(bytes, size);
    remove_tree(outputs);
    REQUIRE(count_descriptors() == descriptors);
    return 0;
}
