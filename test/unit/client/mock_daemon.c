#include "test/unit/client/mock_daemon.h"

#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "client/session/presence.h"
#include "test/unit/model.h"

struct mock_daemon mock = {
    .config = {STREAM_MAGIC, STREAM_VERSION, .ring_size = MOCK_RING_SIZE, .max_depth = 64},
    .now = MILLISECONDS(5000),
};

static char folder[] = "/tmp/heaptap-XXXXXX";
static int listener;

static uint64_t read_clock(void)
{
    return mock.now;
}

static void move_clock(uint64_t nanoseconds)
{
    mock.now += nanoseconds;
    if (mock.on_sleep)
        mock.on_sleep();
}

static void answer(int client)
{
    size_t size = RING_DATA_OFFSET + ring_data_length(MOCK_RING_SIZE);
    int memory = memfd_create("ring", 0);
    struct hello hello;

    expect(ftruncate(memory, (off_t)size) == 0 &&
           read(client, &hello, sizeof hello) == sizeof hello);
    char *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    mock.ring = (struct ring){(void *)shared, shared + RING_DATA_OFFSET, MOCK_RING_SIZE};

    _Alignas(struct cmsghdr) char control[CMSG_LEN(sizeof memory)];
    struct iovec part = {&mock.config, sizeof mock.config};
    *(struct cmsghdr *)control = (struct cmsghdr){sizeof control, SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA((struct cmsghdr *)control), &memory, sizeof memory);
    sendmsg(client, &(struct msghdr){NULL, 0, &part, 1, control, sizeof control}, 0);
    close(memory);
}

static void *serve(void *unused)
{
    for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client))
        answer(client);
    return unused;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

void mock_daemon_start(void)
{
    static const struct clock driven = {read_clock, move_clock};
    struct sockaddr_un address = {AF_UNIX};
    pthread_t thread;

    expect(mkdtemp(folder) && atexit(remove_folder) == 0);
    snprintf(mock.socket, sizeof mock.socket, "%s/socket", folder);
    memcpy(address.sun_path, mock.socket, sizeof mock.socket);
    setenv(SOCKET_VARIABLE, mock.socket, true);
    unsetenv(RECORD_VARIABLE);

    listener = socket(AF_UNIX, SOCK_STREAM, 0);
    expect(bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
    expect(pthread_create(&thread, NULL, serve, NULL) == 0 && pthread_detach(thread) == 0);
    clock_use(&driven);
}

void mock_daemon_invite(const char *heap, uint64_t interval)
{
    mock.config.session_id.daemon_pid++;
    mock.config.rule_count = 1;
    mock.config.rules[0].interval = interval;
    snprintf(mock.config.rules[0].glob, HEAP_NAME_SIZE, "%s", heap);

    presence_page.shared.session_id = mock.config.session_id;
    presence_page.shared.invitation.number++;
    presence_page.shared.daemon_changes++;
}

void mock_daemon_end_session(void)
{
    mock.ring.status->is_over = true;
    presence_page.shared.daemon_changes++;
}

const void *mock_daemon_read(enum record_type type)
{
    expect(ring_refresh(&mock.ring));
    while (mock.ring.tail != mock.ring.head) {
        const struct record_header *record =
            (const void *)ring_peek(&mock.ring, &(size_t){0}, &(size_t){0});
        ring_consume(&mock.ring, record->size);
        if (record->type == type)
            return record;
    }
    return NULL;
}

unsigned mock_daemon_count(enum record_type type)
{
    unsigned count = 0;

    while (mock_daemon_read(type))
        count++;
    return count;
}
