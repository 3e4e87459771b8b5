#include "daemon/fleet/shared/collector.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/base/table.h"
#include "daemon/base/units.h"

enum { MOST_KEPT = 64, PATIENCE_SECONDS = 10 };

// A session that has not ended.
struct source {
    struct copier *copier;
    struct session *session;
    int newest;      // a copy, or -1
    uint64_t serial; // of that copy
    bool is_asked;   // its archive has a job of ours
    bool is_awaited; // by this round
    bool is_prompt;  // `newest` came in time for this round
};

struct copier {
    struct server *server;
    void (*on_ready)(void *context);
    void *context;
    ARRAY(struct source *) sources;
    copy_list kept;

    // The latest round.
    enum reading_kind kind;
    uint64_t time;
    struct event *deadline;
    size_t awaited;
    int status;
    struct error error;
};

void copies_close(copy_list *copies)
{
    array_for_each (copy, copies)
        if (copy->fd >= 0)
            close(copy->fd);
    array_free(copies);
}

static struct source *find_source(const struct copier *copier, const struct session *session)
{
    array_for_each (source, &copier->sources)
        if ((*source)->session == session)
            return *source;
    return NULL;
}

static struct source *add_source(struct copier *copier, struct session *session)
{
    struct source *source = memory_zeroed(1, sizeof *source);

    *source = (struct source){copier, session, -1};
    *array_push(&copier->sources) = source;
    return source;
}

static void count_off(struct copier *copier)
{
    if (--copier->awaited > 0)
        return;
    evtimer_del(copier->deadline);
    copier->on_ready(copier->context);
}

static void on_copied(void *waiter, struct job *job)
{
    struct source *source = waiter;
    struct copier *copier = source->copier;

    source->is_asked = false;
    if (job->result >= 0) {
        if (source->newest >= 0)
            close(source->newest);
        source->newest = job->result;
        source->serial++;
        job->result = -1;
    }
    if (!source->is_awaited)
        return;

    source->is_awaited = false;
    source->is_prompt = job->status == 0;
    if (job->status < 0) {
        copier->status = job->status;
        copier->error = job->error;
    }
    count_off(copier);
}

static void on_deadline(evutil_socket_t fd, short events, void *argument)
{
    struct copier *copier = argument;

    (void)fd, (void)events;
    array_for_each (source, &copier->sources) {
        if ((*source)->is_awaited)
            error_print("%s has not answered for %d s; scrapes and pushes go on without it",
                        (*source)->session->config.session_id.name, PATIENCE_SECONDS);
        (*source)->is_awaited = false;
    }
    copier->awaited = 0;
    copier->on_ready(copier->context);
}

// Returns whether there is something to wait for: its copy, or its last recording.
static bool ask(struct copier *copier, struct source *source)
{
    struct session *session = source->session;

    if (source->is_asked)
        return false;
    if (session->state != SESSION_RUNNING)
        return copier->kind == READING_ACCOUNTS &&
               copier->time < session->end_time + PATIENCE_SECONDS * SECOND;

    source->is_asked = true;
    session_copy(session, copier->kind == READING_HISTORY ? JOB_COPY : JOB_PEEK, on_copied, source);
    return true;
}

void copier_begin(struct copier *copier, enum reading_kind kind)
{
    copier->kind = kind;
    copier->time = units_now();
    copier->status = 0;
    copier->awaited = 1;
    event_add(copier->deadline, &(struct timeval){PATIENCE_SECONDS});

    array_for_each (session, &copier->server->sessions) {
        if ((*session)->state == SESSION_ENDED)
            continue;

        struct source *source = find_source(copier, *session);
        if (!source)
            source = add_source(copier, *session);
        source->is_prompt = false;
        source->is_awaited = ask(copier, source);
        copier->awaited += source->is_awaited;
    }
    count_off(copier);
}

static int take_source(const struct source *source, copy_list *copies, struct error *error)
{
    const struct session *session = source->session;
    enum reading_kind kind = source->copier->kind;

    if (!source->is_prompt && session->state != SESSION_RUNNING && kind != READING_ACCOUNTS)
        return 0;

    struct copy *copy = array_push(copies);
    *copy = (struct copy){session->config.session_id, -1};
    if (!source->is_prompt)
        copy->stand_in = hash_pair(session->start_time, source->serial) | 1;

    // A stand-in with no snapshots would cost the other sessions their timeline.
    if (source->newest < 0 || (copy->stand_in && kind == READING_HISTORY))
        return 0;
    copy->fd = fcntl(source->newest, F_DUPFD_CLOEXEC, 0);
    return copy->fd < 0 ? error_set(error, errno, "cannot copy the recording: %m") : 0;
}

int copier_take(struct copier *copier, copy_list *copies, struct error *error)
{
    int result = copier->status;

    *error = copier->error;
    array_for_each (source, &copier->sources)
        if (result == 0)
            result = take_source(*source, copies, error);
    if (result == 0 && copier->kind == READING_ACCOUNTS) {
        array_for_each (copy, &copier->kept)
            *array_push(copies) = *copy;
        copier->kept.count = 0;
    }
    return result;
}

void copier_settle(struct copier *copier)
{
    array_for_each (source, &copier->sources)
        if ((*source)->is_prompt)
            (*source)->session->accounted_until = copier->time;
}

bool copier_keep(struct copier *copier, struct session *session)
{
    if (session->last_totals < 0 || copier->kept.count == MOST_KEPT)
        return false;
    *array_push(&copier->kept) = (struct copy){session->config.session_id, session->last_totals};
    session->last_totals = -1;
    return true;
}

void copier_note_end(struct copier *copier, const struct session *session)
{
    struct source *source = find_source(copier, session);
    size_t left = 0;

    if (!source)
        return;
    array_for_each (entry, &copier->sources)
        if (*entry != source)
            copier->sources.items[left++] = *entry;
    copier->sources.count = left;

    // An archive does its jobs in order, so none of ours is left to point at the source.
    bool was_awaited = source->is_awaited;
    if (source->newest >= 0)
        close(source->newest);
    free(source);
    if (was_awaited)
        count_off(copier);
}

struct copier *copier_create(struct server *server, void (*on_ready)(void *context), void *context)
{
    struct copier *copier = memory_zeroed(1, sizeof *copier);

    *copier = (struct copier){server, on_ready, context};
    copier->deadline = evtimer_new(server->base, on_deadline, copier);
    return copier;
}

void copier_destroy(struct copier *copier)
{
    event_free(copier->deadline);
    copies_close(&copier->kept);
    array_free(&copier->sources);
    free(copier);
}
