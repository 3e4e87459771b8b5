#include "daemon/fleet/shared/collector.h"

#include <errno.h>
#include <fcntl.h>

#include "daemon/base/memory.h"
#include "daemon/base/table.h"
#include "daemon/base/units.h"
#include "daemon/process/descriptor.h"

enum { MOST_ENDED = 64, TIMEOUT_SECONDS = 10 };

// A session that has not ended.
struct source {
    struct collector *collector;
    struct session *session;
    int newest;      // a copy, or -1
    uint64_t serial; // of that copy
    bool is_asked;   // its archive has a job of ours
    bool is_awaited; // by this round
    bool is_fresh;   // `newest` came in time for this round
};

struct collector {
    struct server *server;
    void (*on_ready)(void *context);
    void *context;
    ARRAY(struct source *) sources;
    copy_list ended; // the last totals of sessions, for the next push

    struct collection *round; // the latest
    struct event *deadline;
    size_t awaited;
};

void copies_close(copy_list *copies)
{
    array_for_each (copy, copies)
        descriptor_close(copy->fd);
    array_free(copies);
}

// Adds one if there is none.
static struct source *source_of(struct collector *collector, struct session *session)
{
    array_for_each (known, &collector->sources)
        if ((*known)->session == session)
            return *known;

    struct source *source = memory_zeroed(1, sizeof *source);
    *source = (struct source){collector, session, -1};
    return *array_push(&collector->sources) = source;
}

static void add_copy(struct collection *round, const struct source *source)
{
    struct session_status status = session_status(source->session);

    if (!source->is_fresh && status.state != SESSION_RUNNING && round->kind != COLLECT_FOR_PUSH)
        return;

    struct copy *copy = array_push(&round->copies);
    *copy = (struct copy){status.id, -1};
    if (!source->is_fresh)
        copy->stale_id = hash_pair(status.start_time, source->serial) | 1;
    round->stale_id += copy->stale_id;

    // A stale copy with no snapshots would cost the other sessions their timeline.
    if (source->newest < 0 || (copy->stale_id && round->kind == COLLECT_HISTORY))
        return;
    copy->fd = fcntl(source->newest, F_DUPFD_CLOEXEC, 0);
    if (copy->fd < 0)
        round->status = error_set(&round->error, errno, "cannot copy the recording: %m");
}

static void end_round(struct collector *collector)
{
    struct collection *round = collector->round;

    evtimer_del(collector->deadline);
    array_for_each (source, &collector->sources)
        if (round->status == 0)
            add_copy(round, *source);
    if (round->status == 0 && round->kind == COLLECT_FOR_PUSH) {
        array_for_each (copy, &collector->ended)
            *array_push(&round->copies) = *copy;
        collector->ended.count = 0;
    }
    collector->on_ready(collector->context);
}

static void on_copied(void *waiter, struct job *job)
{
    struct source *source = waiter;
    struct collector *collector = source->collector;

    source->is_asked = false;
    if (job->result >= 0) {
        descriptor_close(source->newest);
        source->newest = descriptor_take(&job->result);
        source->serial++;
    }
    if (!source->is_awaited)
        return;

    source->is_awaited = false;
    source->is_fresh = job->status == 0;
    if (job->status < 0) {
        collector->round->status = job->status;
        collector->round->error = job->error;
    }
    if (--collector->awaited == 0)
        end_round(collector);
}

static void on_deadline(evutil_socket_t fd, short events, void *argument)
{
    struct collector *collector = argument;

    (void)fd, (void)events;
    array_for_each (source, &collector->sources) {
        if ((*source)->is_awaited)
            error_print("%s has not answered for %d s; scrapes and pushes go on without it",
                        session_status((*source)->session).id.name, TIMEOUT_SECONDS);
        (*source)->is_awaited = false;
    }
    end_round(collector);
}

// Returns whether there is something to wait for: its copy, or its last recording.
static bool ask(const struct collection *round, struct source *source)
{
    struct session_status status = session_status(source->session);

    if (source->is_asked)
        return false;
    if (status.state != SESSION_RUNNING)
        return round->kind == COLLECT_FOR_PUSH &&
               round->time < status.end_time + TIMEOUT_SECONDS * SECOND;

    source->is_asked = true;
    session_request(source->session, round->kind == COLLECT_HISTORY ? JOB_COPY : JOB_PEEK, NULL,
                    on_copied, source);
    return true;
}

void collector_begin(struct collector *collector, enum collect_kind kind, struct collection *round)
{
    *round = (struct collection){kind, units_now()};
    collector->round = round;
    collector->awaited = 1;
    event_add(collector->deadline, &(struct timeval){TIMEOUT_SECONDS});

    array_for_each (session, server_sessions(collector->server)) {
        if (session_status(*session).state == SESSION_ENDED)
            continue;

        struct source *source = source_of(collector, *session);
        source->is_fresh = false;
        source->is_awaited = ask(round, source);
        collector->awaited += source->is_awaited;
    }
    if (--collector->awaited == 0)
        end_round(collector);
}

void collector_mark_pushed(struct collector *collector)
{
    array_for_each (source, &collector->sources)
        if ((*source)->is_fresh)
            session_mark_pushed((*source)->session, collector->round->time);
}

bool collector_note_end(struct collector *collector, struct session *session, int *totals)
{
    struct source *source = source_of(collector, session);
    bool is_kept = *totals >= 0 && collector->ended.count < MOST_ENDED;
    size_t left = 0;

    if (is_kept)
        *array_push(&collector->ended) =
            (struct copy){session_status(session).id, descriptor_take(totals)};
    array_for_each (entry, &collector->sources)
        if (*entry != source)
            collector->sources.items[left++] = *entry;
    collector->sources.count = left;

    // An archive does its jobs in order, so none of ours is left to point at the source.
    bool was_awaited = source->is_awaited;
    descriptor_close(source->newest);
    free(source);
    if (was_awaited && --collector->awaited == 0)
        end_round(collector);
    return is_kept;
}

struct collector *collector_create(struct server *server, void (*on_ready)(void *context),
                                   void *context)
{
    struct collector *collector = memory_zeroed(1, sizeof *collector);

    *collector = (struct collector){server, on_ready, context};
    collector->deadline = evtimer_new(server_base(server), on_deadline, collector);
    return collector;
}

void collector_destroy(struct collector *collector)
{
    event_free(collector->deadline);
    copies_close(&collector->ended);
    array_free(&collector->sources);
    free(collector);
}
