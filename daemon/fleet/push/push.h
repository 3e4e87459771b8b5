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

// The options must outlive it, and no session may have started.
int push_create(struct push **created, struct server *server, struct aggregator *aggregator,
                const struct push_options *options, struct error *error);

// Pushes the last interval. The aggregator must have been drained.
void push_destroy(struct push *push);

// Call it for every session that ends, whose last figures then go with the next push.
void push_note_end(struct push *push, struct session *session);

struct sender_figures push_figures(struct push *push);
