#include "daemon/fleet/standing.h"

#include "daemon/base/memory.h"
#include "daemon/base/units.h"

// A generation of ended processes is complete at this many, or at this part of the memory budget.
enum { GENERATION_SIZE = 100, GENERATIONS_PER_BUDGET = 32 };

static const struct timeval TICK = {0, 500000};
static const uint64_t LONGEST_PAUSE = 64 * SECOND;

// Where one generation of ended processes stops and the next begins.
struct mark {
    uint64_t time;
    uint64_t ended;  // processes, since the session began
    uint64_t memory; // of those that the session still holds
};

struct standing {
    struct server *server;
    const Control__Settings *settings;
    const struct http *http;
    struct event *timer;

    struct session *session; // NULL once it has ended
    struct mark mark;
    struct session_id previous;
    uint64_t restart_time; // or 0
    uint64_t pause;
};

static int start_session(struct standing *standing, struct error *error)
{
    standing->mark = (struct mark){0};
    standing->restart_time = 0;
    return server_start_standing(standing->server, standing->settings, &standing->session, error);
}

// The newest complete generation stays, so that a scraper sees how its processes ended.
static void drop_old_generation(struct standing *standing)
{
    struct session_status status = session_status(standing->session);
    struct mark mark = standing->mark;
    uint64_t most_memory = server_status(standing->server).max_memory / GENERATIONS_PER_BUDGET;

    if (status.past_processes - mark.ended < GENERATION_SIZE &&
        status.past_memory - mark.memory <= most_memory)
        return;

    // A push or a scrape may still need the processes of the old generation.
    if (mark.time >= status.pushed_until ||
        (standing->http && mark.time >= http_oldest_request_time(standing->http)))
        return;

    if (mark.time)
        session_forget(standing->session, mark.time, mark.memory);
    standing->mark =
        (struct mark){units_now(), status.past_processes, status.past_memory - mark.memory};
}

static void plan_restart(struct standing *standing)
{
    standing->restart_time = units_now() + standing->pause;
    error_print("the standing session starts again in %s", units_time(standing->pause).text);
    if (standing->pause < LONGEST_PAUSE)
        standing->pause *= 2;
}

static void on_tick(evutil_socket_t fd, short events, void *argument)
{
    struct standing *standing = argument;
    struct error error;

    (void)fd, (void)events;
    if (server_status(standing->server).is_stopping)
        return;
    if (standing->session && session_status(standing->session).state == SESSION_RUNNING)
        drop_old_generation(standing);
    if (standing->restart_time && units_now() >= standing->restart_time &&
        start_session(standing, &error) < 0) {
        error_print("cannot start the standing session: %s", error.text);
        plan_restart(standing);
    }
}

void standing_note_end(struct standing *standing, const struct session *session)
{
    struct session_status status = session_status(session);

    if (session != standing->session)
        return;

    // An ended session keeps its recording in memory until it is collected. Keep only the newest.
    struct session *previous = server_find_session(standing->server, standing->previous.name, 0);
    if (previous)
        server_forget_session(standing->server, previous);
    standing->previous = status.id;
    standing->session = NULL;

    if (status.end_time - status.start_time > LONGEST_PAUSE)
        standing->pause = SECOND;
    if (status.was_aborted && !server_status(standing->server).is_stopping)
        plan_restart(standing);
}

int standing_create(struct standing **created, struct server *server,
                    const Control__Settings *settings, const struct http *http, struct error *error)
{
    struct standing *standing = memory_zeroed(1, sizeof *standing);

    *standing = (struct standing){server, settings, http, .pause = SECOND};
    standing->timer = event_new(server_base(server), -1, EV_PERSIST, on_tick, standing);
    event_add(standing->timer, &TICK);
    *created = standing;
    return start_session(standing, error);
}

void standing_destroy(struct standing *standing)
{
    event_free(standing->timer);
    free(standing);
}
