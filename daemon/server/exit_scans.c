#include "daemon/server/exit_scans.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/leaks/search.h"
#include "daemon/server/session/internal.h"

// A process's other threads run on among its destroyed globals until it is noticed.
static const struct timeval LOOK_PERIOD = {0, 1000};

// Two lists of the samples, the map of the blocks, and those that wait to be marked.
enum { MEMORY_PER_BLOCK = 2 * sizeof(struct scan_block) + 16 };

enum call { CALL_LIST, CALL_DELIVER, CALL_END };

struct exit_scans {
    struct session *session;
    struct event *timer, *called;
    int calls; // an eventfd
    sem_t asked, answered;

    bool is_busy;
    pthread_t thread;
    pid_t pid;
    uint64_t seed; // of its client, which the pid alone does not name for good
    struct scan first_list;

    // Written before `asked`, and the last before `answered`.
    enum call call;
    struct scan *scan;
    bool has_client;
};

static bool call_loop(struct exit_scans *scans, enum call call, struct scan *scan)
{
    scans->call = call;
    scans->scan = scan;
    sem_post(&scans->asked);
    eventfd_write(scans->calls, 1);
    while (sem_wait(&scans->answered) < 0)
        continue;
    return scans->has_client;
}

static bool list(void *scans, pid_t pid, struct scan *scan)
{
    (void)pid;
    return call_loop(scans, CALL_LIST, scan);
}

static void deliver(void *scans, struct scan *scan)
{
    call_loop(scans, CALL_DELIVER, scan);
}

static void *search(void *argument)
{
    struct exit_scans *scans = argument;

    search_for_leaks(&scans->first_list, &(struct scan_session){list, deliver, scans});
    call_loop(scans, CALL_END, NULL);
    return NULL;
}

static void answer(struct exit_scans *scans)
{
    struct client *client = session_find_client(scans->session, scans->pid);

    while (sem_wait(&scans->asked) < 0)
        continue;
    eventfd_read(scans->calls, &(eventfd_t){0});

    enum call call = scans->call;
    scans->has_client = client && client->seed == scans->seed;
    if (scans->has_client && call == CALL_LIST)
        session_list_blocks(scans->session, client, scans->scan);
    if (scans->has_client && call == CALL_DELIVER)
        session_take_scan(scans->session, client, scans->scan);
    sem_post(&scans->answered);

    if (call == CALL_END) {
        pthread_join(scans->thread, NULL);
        scans->is_busy = false;
    }
}

static void start_search(struct exit_scans *scans, struct client *client)
{
    scans->pid = client->pid;
    scans->seed = client->seed;
    session_list_blocks(scans->session, client, &scans->first_list);
    bool has_room =
        scans->first_list.blocks.count * MEMORY_PER_BLOCK <= scans->session->room_for_work;
    scans->is_busy = has_room && pthread_create(&scans->thread, NULL, search, scans) == 0;
    if (scans->is_busy)
        return;
    if (!has_room)
        scan_doubt(&scans->first_list,
                   "a search would pass heaptap's memory budget; raise --max-memory");
    scan_doubt(&scans->first_list,
               "heaptap could not start a thread; give it more memory, or raise 'ulimit -u'");
    session_take_scan(scans->session, client, &scans->first_list);
    scan_free(&scans->first_list);
}

static void look(evutil_socket_t fd, short events, void *argument)
{
    struct exit_scans *scans = argument;

    (void)fd, (void)events;
    array_for_each (client, &scans->session->clients)
        if (!scans->is_busy && !(*client)->is_scanned &&
            (*client)->ring.status->scan_state == EXIT_WAITING)
            start_search(scans, *client);
}

static void on_called(evutil_socket_t fd, short events, void *scans)
{
    answer(scans);
    look(fd, events, scans);
}

struct exit_scans *exit_scans_create(struct event_base *base, struct session *session)
{
    int calls = eventfd(0, EFD_CLOEXEC);

    if (calls < 0)
        return NULL;
    struct exit_scans *scans = memory_zeroed(1, sizeof *scans);
    *scans =
        (struct exit_scans){session, event_new(base, -1, EV_PERSIST, look, scans),
                            event_new(base, calls, EV_READ | EV_PERSIST, on_called, scans), calls};
    sem_init(&scans->asked, 0, 0);
    sem_init(&scans->answered, 0, 0);
    event_add(scans->timer, &LOOK_PERIOD);
    event_add(scans->called, NULL);
    return scans;
}

void exit_scans_destroy(struct exit_scans *scans)
{
    if (!scans)
        return;
    while (scans->is_busy)
        answer(scans);
    event_free(scans->timer);
    event_free(scans->called);
    close(scans->calls);
    free(scans);
}
