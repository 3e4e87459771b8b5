// Pushes every session's profile to Pyroscope at intervals: what was allocated since the last push,
// and what is in use now.
#pragma once

#include "daemon/fleet/push/sender.h"
#include "daemon/fleet/shared/aggregator.h"

struct push_options {
    struct destination destination; // with no URL, nothing is pushed
    text_list labels;
    uint64_t period; // 0 for the usual
};

struct push;

// Its arguments must outlive it, and the server must have `is_pushed`.
struct push *push_create(struct server *server, struct aggregator *aggregator,
                         struct sender *sender, const struct push_options *options);

// Pushes the last interval. The aggregator must have been drained.
void push_destroy(struct push *push);
