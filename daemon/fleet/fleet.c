#include "daemon/fleet/fleet.h"

#include "daemon/fleet/standing.h"

// Each part is NULL unless the options ask for it.
struct fleet {
    const struct fleet_options *options;
    struct aggregator *aggregator;
    struct sender *sender;
    struct push *push;
    struct http *http;
    struct standing *standing;
};

static int start(void *context, struct server *server, struct error *error)
{
    struct fleet *fleet = context;
    const struct fleet_options *options = fleet->options;
    int result = 0;

    if (options->http.address.size || options->push.destination.url)
        result = aggregator_create(&fleet->aggregator, server, error);
    if (result == 0 && options->push.destination.url)
        result = sender_create(&fleet->sender, &options->push.destination, error);
    if (fleet->sender)
        fleet->push = push_create(server, fleet->aggregator, fleet->sender, &options->push);
    if (result == 0 && options->http.address.size)
        result = http_create(&fleet->http, server, fleet->aggregator, fleet->sender, &options->http,
                             error);
    if (result == 0 && options->standing)
        result = standing_create(&fleet->standing, server, options->standing, fleet->http, error);
    return result;
}

static void on_session_ended(void *context, struct session *session, int *totals)
{
    struct fleet *fleet = context;
    bool is_kept = fleet->aggregator &&
                   collector_note_end(aggregator_collector(fleet->aggregator), session, totals);

    if (fleet->sender && !is_kept)
        sender_count_loss(fleet->sender, "the last figures of a session could not be kept");
    if (fleet->standing)
        standing_note_end(fleet->standing, session);
}

static void stop(void *context)
{
    struct fleet *fleet = context;

    if (fleet->standing)
        standing_destroy(fleet->standing);
    if (fleet->aggregator)
        aggregator_drain(fleet->aggregator);
    if (fleet->http)
        http_destroy(fleet->http);
    if (fleet->push) {
        push_destroy(fleet->push);
        sender_destroy(fleet->sender);
    }
    if (fleet->aggregator)
        aggregator_destroy(fleet->aggregator);
}

int fleet_run(struct endpoint *endpoint, const struct fleet_options *options)
{
    struct fleet fleet = {options};
    struct server_hooks hooks = {start, on_session_ended, stop, &fleet};
    bool is_pushed = options->push.destination.url;

    return server_run(endpoint,
                      &(struct server_options){options->max_memory, false, is_pushed, &hooks});
}
