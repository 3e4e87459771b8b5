// A session's clients: adding them, reading them as often as their rings need, and releasing them.
#include <errno.h>

#include "daemon/base/memory.h"
#include "daemon/intake/inherit.h"
#include "daemon/process/descriptor.h"
#include "daemon/server/session/internal.h"

enum { LONGEST_BACKLOG = 256 };
enum { MOST_KEPT_RINGS = 3, ALL_RING_SHARES = 24 << 20, LEAST_RING_SHARE = 256 << 10 };

static const uint64_t SHORTEST_DELAY = MILLISECOND / 4;
static const uint64_t FINE_DELAY = 8 * MILLISECOND;
static const uint64_t COARSE_DELAY = 40 * MILLISECOND;

static void take_wanted_snapshot(struct session *session, char *name)
{
    if (archive_backlog(session->archive) < LONGEST_BACKLOG) {
        session_want_accounts(session, false);
        session_submit(session, JOB_SNAPSHOT, name);
        return;
    }
    session_note(session, false,
                 "snapshots were asked for faster than they could be taken, and some were not");
    free(name);
}

// NOLINTNEXTLINE(misc-no-recursion): see session_settle_heir()
uint64_t session_read_client(struct session *session, struct client *client, bool is_urgent)
{
    uint64_t total = 0;

    for (;;) {
        client_read(client);
        total += client->bytes_read;
        if (intake_claim(client->intake) &&
            (is_urgent || !session_heir_may_wait(session, client))) {
            session_settle_heir(session, client);
            continue;
        }
        if (!intake_wants_snapshot(client->intake))
            return total;
        take_wanted_snapshot(session, intake_take_snapshot_name(client->intake));

        // A client that keeps asking must not hold up the loop. No channel holds this much.
        if (total > 2 * (uint64_t)LARGE_RING)
            return total;
    }
}

void session_release(struct session *session, struct client *client)
{
    session_read_client(session, client, true);
    session_settle_family(session, client);
    session_note_unscanned(session, client);

    struct intake_figures figures = intake_figures(client->intake);
    enum process_ending ending = client->figures.ending;
    pid_t pid = client->pid;
    session->past_samples += figures.samples;
    session->past_memory += figures.memory / 2; // the profile keeps its part

    array_for_each (entry, &session->clients)
        if (*entry == client)
            *entry = session->clients.items[--session->clients.count];

    bool has_heirs = session_keep_estate(session, client);
    struct update *update = array_push(&session->pending->updates);
    client_close(client, session_time(session), update);
    update->is_last = !has_heirs;

    // A command or a server may start thousands of processes. Named snapshots for all their ends
    // would crowd out the user's own.
    if (ending == PROCESS_RUNNING || session->options.is_launch ||
        session->state != SESSION_RUNNING)
        return;
    if (!targets_name_pid(&session->targets, pid) && ending != PROCESS_KILLED)
        session->next_snapshot = 0;
    else
        session_submit(session, JOB_SNAPSHOT, memory_format("end-%d", pid));
}

uint64_t session_read_clients(struct session *session, bool is_urgent)
{
    uint64_t most = 0;

    // Each status is on a page of its own, so the misses are made to overlap.
    array_for_each (client, &session->clients)
        __builtin_prefetch((*client)->ring.status);
    for (size_t i = session->clients.count; i-- > 0;) {
        struct client *client = session->clients.items[i];
        if (!is_urgent && client_sleeps_on(client))
            continue;

        uint64_t bytes = session_read_client(session, client, is_urgent);
        most = bytes > most ? bytes : most;
        if (client->is_finished)
            session_release(session, client);
        else if (session->clients.count > MOST_KEPT_RINGS)
            shared_ring_release(&client->ring, &client->upkeep, LEAST_RING_SHARE);
    }
    return most;
}

static uint64_t ring_share(const struct session *session)
{
    return clamp(ALL_RING_SHARES / (session->clients.count + 1), LEAST_RING_SHARE, LARGE_RING);
}

// A page that was given back costs a fault when it is next written. So the few busiest rings keep
// theirs, and the session's rings together stay within a few times the largest.
void session_tend_rings(struct session *session)
{
    uint64_t time = session_time(session);
    uint64_t total = 0;

    array_for_each (client, &session->clients)
        total += (*client)->ring.tail - (*client)->upkeep.last_tail;
    array_for_each (each, &session->clients) {
        struct client *client = *each;
        if (time < client->sleep.next_check)
            continue;

        uint64_t pace = client->ring.tail - client->upkeep.last_tail;
        client->upkeep.last_tail = client->ring.tail;
        client->upkeep.is_kept =
            pace > client->ring.size / 4 && pace > total / (MOST_KEPT_RINGS + 1);
        client->ring.status->wait_level = (uint32_t)ring_share(session);
        if (client_has_backpressure(client))
            shared_ring_notify(&client->ring);
        shared_ring_release(&client->ring, &client->upkeep, RING_RESERVATION);
        shared_pool_release(&client->merge, client->resident_chunks);
    }
}

static void on_client_event(void *context, struct client *client)
{
    session_read_client(context, client, false);
    if (client->is_finished)
        session_release(context, client);
}

// Aims to find the fullest ring a sixteenth full.
void session_schedule_read(struct session *session, uint64_t most_bytes)
{
    uint64_t aim =
        SMALL_RING / 16 > session->config.ring_size ? SMALL_RING : session->config.ring_size / 16;
    if (session->options.is_launch && aim > ring_share(session) / 4)
        aim = ring_share(session) / 4;
    uint64_t delay = most_bytes > aim / 2 ? session->delay * aim / most_bytes : 2 * session->delay;

    session->delay = clamp(delay, SHORTEST_DELAY, session->is_fine ? FINE_DELAY : COARSE_DELAY);
    delay = session->clients.count > 0 ? session->delay : CHECK_PERIOD;
    event_add(session->timer, &(struct timeval){0, (suseconds_t)(delay / 1000)});
}

bool session_add_client(struct session *session, struct pending_client *pending)
{
    struct session_config config = session->config;
    struct client_options options = {
        .base = session->options.base,
        .config = &config,
        .owner = &session->owner,
        .time = session_time(session),
        .snapshot_above = session->snapshot_above,
        .without_frees = &session->heaps_without_frees,
        .keeps_arguments = session->keeps_arguments,
        .holds_exit = pending->process.pid == session->options.command,
        .scans_at_exit = session->scans_at_exit,
        .on_event = on_client_event,
        .context = session,
    };

    if (pending->obstacle) {
        session_note_obstacle(session, &pending->process, pending->obstacle);
        return true;
    }
    targets_stop_awaiting(&session->targets, pending->process.pid);
    config.seed = hash_pair(config.seed, session->processes_seen++);

    // The socket transport would keep the descriptor, and a ring keeps none.
    if (!config.ring_size && pending->socket >= 0 &&
        !descriptor_may_keep(pending->socket, DESCRIPTOR_OPTIONAL))
        config.ring_size = SMALL_RING;

    options.most_shards = config.ring_size == LARGE_RING ? session->most_shards : 0;

    struct client *client = NULL;
    int result = pending->socket < 0 ? -EMFILE : client_accept(&client, pending, &options);
    if (result < 0) {
        bool has_gone =
            result == -EPIPE && !process_is_alive(pending->process.pid, pending->process.start);
        if (!has_gone)
            session_note_refusal(session, &pending->process, -result);
        return has_gone;
    }

    const struct client *parent = session_find_client(session, pending->process.parent);
    client->accounts.has_earlier_blocks =
        client->figures.joined_late ||
        (parent && parent->accounts.has_earlier_blocks && parent->executable == client->executable);
    client->accounts.time = options.time;
    intake_watch_forks(client->intake, &client->ring.status->forks);
    client_set_least_widening(client, session->least_widening);
    client->ring.status->wait_level = (uint32_t)ring_share(session);
    *array_push(&session->clients) = client;
    if (session->clients.count == 1) {
        session->delay = SHORTEST_DELAY;
        session_schedule_read(session, 0);
    }
    return true;
}

struct client *session_find_client(const struct session *session, pid_t pid)
{
    array_for_each (client, &session->clients)
        if ((*client)->pid == pid)
            return *client;
    return NULL;
}

void session_release_replaced(struct session *session, const struct pending_client *pending)
{
    struct client *client = session_find_client(session, pending->process.pid);

    if (!client)
        return;

    // An heir is left paused, since it needs no blocks if it has called exec.
    client_read(client);
    if (!intake_claim(client->intake))
        session_read_client(session, client, true);
    if (client->start != pending->process.start)
        client_set_exit_status(client,
                               process_exit_status(client->pid, client->start, client->watch));
    else if (!client->is_finished)
        client->figures.ending = PROCESS_REPLACED;
    session_release(session, client);
}

void session_coarsen(struct session *session, uint32_t widening)
{
    session->least_widening = widening;
    array_for_each (client, &session->clients)
        client_set_least_widening(*client, widening);
}

struct intake_figures session_figures(const struct session *session)
{
    struct intake_figures total = {session->past_samples, session->past_memory};

    array_for_each (client, &session->clients) {
        struct intake_figures figures = intake_figures((*client)->intake);
        total.samples += figures.samples;
        total.memory += figures.memory;
    }
    return total;
}
