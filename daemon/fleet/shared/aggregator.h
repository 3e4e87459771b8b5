// Merges all the running sessions into one profile, and runs work on it away from the event loop.
//
// There is one such profile at a time, which bounds the memory that this takes. All the waiting
// aggregations of one kind share it.
#pragma once

#include "daemon/fleet/shared/collector.h"

// The work may add strings and stacks to the profile, and must leave the rest as it is.
struct aggregation {
    enum collect_kind kind;
    // The first runs on the thread, unless the round has failed. The second then runs on the loop.
    void (*work)(void *context, const struct collection *round, struct profile *profile);
    void (*done)(void *context, const struct collection *round);
    void *context;
};

struct aggregator;

int aggregator_create(struct aggregator **created, struct server *server, struct error *error);

// The aggregation stays the caller's, and must last until it is done.
void aggregator_submit(struct aggregator *aggregator, struct aggregation *aggregation);

// Its owner must tell it of the sessions that end.
struct collector *aggregator_collector(const struct aggregator *aggregator);

// Completes every aggregation. For when the loop has stopped, and no session is running.
void aggregator_drain(struct aggregator *aggregator);

// It must have been drained.
void aggregator_destroy(struct aggregator *aggregator);
