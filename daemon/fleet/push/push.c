#include "daemon/fleet/push/push.h"

#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/fleet/push/batches.h"

static const uint64_t USUAL_PERIOD = 15 * SECOND;

struct push {
    const struct push_options *options;
    struct aggregator *aggregator;
    struct sender *sender;
    struct event *timer;
    struct aggregation aggregation;
    bool is_aggregating;
    uint64_t last_time; // of the last aggregation that succeeded

    // The aggregator's thread has these during an aggregation.
    struct delta_base base;
    tag_quota tags;
};

// On the aggregator's thread.
static void pack_interval(void *context, const struct collection *round, struct profile *profile)
{
    struct push *push = context;
    struct interval interval = {round->time, round->time - push->last_time};
    sample_list samples = {0};

    samples_gather(&samples, profile, NULL, false);
    delta_base_advance(&push->base, profile, &samples, false);
    batches_send(push->sender, profile, &samples, &push->options->labels, &push->tags, interval);
    array_free(&samples);
}

// After a failure the delta base is as it was, so the next interval covers this one too.
static void on_packed(void *context, const struct collection *round)
{
    struct push *push = context;

    push->is_aggregating = false;
    if (round->status == 0)
        push->last_time = round->time;
    else
        sender_count_loss(push->sender, round->error.text);
}

static void on_due(evutil_socket_t fd, short events, void *argument)
{
    struct push *push = argument;

    (void)fd, (void)events;
    if (push->is_aggregating)
        return;
    push->is_aggregating = true;
    aggregator_submit(push->aggregator, &push->aggregation);
}

struct push *push_create(struct server *server, struct aggregator *aggregator,
                         struct sender *sender, const struct push_options *options)
{
    uint64_t period = options->period ? options->period : USUAL_PERIOD;
    struct push *push = memory_zeroed(1, sizeof *push);

    *push = (struct push){
        .options = options,
        .aggregator = aggregator,
        .sender = sender,
        .timer = event_new(server_base(server), -1, EV_PERSIST, on_due, push),
        .aggregation = {COLLECT_FOR_PUSH, pack_interval, on_packed, push},
        .last_time = units_now(),
    };
    event_add(push->timer,
              &(struct timeval){(time_t)(period / SECOND), (suseconds_t)(period % SECOND / 1000)});
    error_print("pushing to %s every %s", options->destination.url, units_time(period).text);
    return push;
}

void push_destroy(struct push *push)
{
    on_due(-1, EV_TIMEOUT, push);
    aggregator_drain(push->aggregator);
    event_free(push->timer);
    delta_base_free(&push->base);
    array_free(&push->tags);
    free(push);
}
