#include "daemon/fleet/push/push.h"

#include <time.h>

#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/fleet/push/batches.h"

static const uint64_t USUAL_PERIOD = 15 * SECOND;

struct push {
    const struct push_options *options;
    struct reader *reader;
    struct sender *sender;
    struct event *timer;
    struct reading reading;
    bool is_reading;
    uint64_t last_time; // of the last reading that succeeded

    // The reader's thread has these during a reading.
    struct ledger ledger;
    uint64_t last_until;
};

// On the reader's thread.
static void pack_interval(void *context, struct profile *profile)
{
    struct push *push = context;
    uint64_t now = (uint64_t)time(NULL);
    struct interval interval = {push->last_until, now, push->reading.time - push->last_time};
    sample_list samples = {0};

    // Times are whole seconds, and no two intervals may have the same, even if the clock is set
    // back.
    if (interval.until <= interval.from)
        interval.until = interval.from + 1;
    push->last_until = interval.until;

    ledger_gather(&samples, profile, NULL);
    ledger_advance(&push->ledger, profile, &samples, false);
    parcels_send(push->sender, profile, &samples, &push->options->labels, interval);
    array_free(&samples);
}

// After a failure the ledger is as it was, so the next interval covers this one too.
static void on_packed(void *context)
{
    struct push *push = context;

    push->is_reading = false;
    if (push->reading.status == 0)
        push->last_time = push->reading.time;
    else
        sender_count_loss(push->sender, push->reading.error.text);
}

static void on_due(evutil_socket_t fd, short events, void *argument)
{
    struct push *push = argument;

    (void)fd, (void)events;
    if (push->is_reading)
        return;
    push->is_reading = true;
    reader_submit(push->reader, &push->reading);
}

int push_create(struct push **created, struct server *server, struct reader *reader,
                const struct push_options *options, struct error *error)
{
    uint64_t period = options->period ? options->period : USUAL_PERIOD;
    struct sender *sender;

    int result = sender_create(&sender, &options->destination, error);
    if (result < 0)
        return result;

    struct push *push = memory_zeroed(1, sizeof *push);
    *push = (struct push){
        .options = options,
        .reader = reader,
        .sender = sender,
        .timer = event_new(server->base, -1, EV_PERSIST, on_due, push),
        .reading = {READING_ACCOUNTS, pack_interval, on_packed, push},
        .last_time = units_now(),
        .last_until = (uint64_t)time(NULL),
    };
    event_add(push->timer,
              &(struct timeval){(time_t)(period / SECOND), (suseconds_t)(period % SECOND / 1000)});
    error_print("pushing to %s every %s", options->destination.url, units_time(period).text);
    server->is_accounted = true;
    *created = push;
    return 0;
}

void push_destroy(struct push *push)
{
    on_due(-1, EV_TIMEOUT, push);
    reader_drain(push->reader);
    sender_destroy(push->sender);
    event_free(push->timer);
    ledger_free(&push->ledger);
    free(push);
}

void push_note_end(struct push *push, struct session *session)
{
    if (!copier_keep(reader_copier(push->reader), session))
        sender_count_loss(push->sender, "the last figures of a session could not be kept");
}

struct sender_figures push_figures(struct push *push)
{
    return sender_figures(push->sender);
}
