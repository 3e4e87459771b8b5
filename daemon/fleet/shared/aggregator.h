// Merges all the running sessions into one profile, and runs work on it away from the event loop.
//
// There is one such profile at a time, which bounds the memory that this takes. All the waiting
// aggregations of one kind share it.
#pragma once

#include "daemon/fleet/shared/collector.h"

// The work of a COLLECT_FOR_PUSH may change the profile, so only one may be under way.
struct aggregation {
    enum collect_kind kind;
    void (*work)(void *context, struct profile *profile); // on the thread, if all went well
    void (*done)(void *context);                          // then on the loop
    void *context;

    // Set before either is called.
    uint64_t time; // on the monotonic clock; sessions that are not late are complete up to it
    int status;    // 0, or a negative errno with `error`
    struct error error;
    uint64_t
        stale_id; // equal for two aggregations if late sessions gave both the same stale copies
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
