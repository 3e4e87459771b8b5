#include "daemon/fleet/fleet.h"

static uint64_t oldest_interest(void *context, const struct session *session)
{
    const struct fleet *fleet = context;
    uint64_t of_http = fleet->http ? http_oldest_request_time(fleet->http) : UINT64_MAX;

    return of_http < session->pushed_until ? of_http : session->pushed_until;
}

static int start(void *context, struct server *server, struct error *error)
{
    struct fleet *fleet = context;
    int result = 0;

    if (fleet->http_options.address.size || fleet->push_options.destination.url)
        result = aggregator_create(&fleet->aggregator, server, error);
    if (result == 0 && fleet->push_options.destination.url)
        result = push_create(&fleet->push, server, fleet->aggregator, &fleet->push_options, error);
    if (result == 0 && fleet->http_options.address.size)
        result = http_create(&fleet->http, server, fleet->aggregator, fleet->push,
                             &fleet->http_options, error);
    if (result == 0 && fleet->standing_settings)
        result = standing_create(&fleet->standing, server, fleet->standing_settings,
                                 oldest_interest, fleet, error);
    return result;
}

static void on_session_ended(void *context, struct session *session)
{
    struct fleet *fleet = context;

    if (fleet->push)
        push_note_end(fleet->push, session);
    if (fleet->aggregator)
        collector_note_end(aggregator_collector(fleet->aggregator), session);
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
    if (fleet->push)
        push_destroy(fleet->push);
    if (fleet->aggregator)
        aggregator_destroy(fleet->aggregator);
}

const struct server_hooks FLEET_HOOKS = {start, on_session_ended, stop};
