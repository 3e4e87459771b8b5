// Posts profiles to Pyroscope from a bounded queue, on a thread of its own.
//
// Pyroscope adds up whatever it is sent. So a profile is sent again only when the server is known
// not to have taken it, and one whose outcome is unknown is counted but not retried.
//
// A new profile is tried at once. One that is to be sent again joins a second queue, which takes
// turns at a pace that slows while they fail. So what the server never takes holds up nothing else.
#pragma once

#include <stdint.h>

#include "daemon/fleet/push/request.h"
#include "daemon/fleet/shared/secret.h"

struct destination {
    const char *url;
    struct secret credentials; // USER:PASSWORD, or a bearer token
    const char *tenant;
    const char *ca_file;
};

enum push_outcome {
    OUTCOME_SENT,
    OUTCOME_REFUSED,
    OUTCOME_UNCONFIRMED,
    OUTCOME_DROPPED,
    OUTCOME_COUNT
};

struct sender_figures {
    uint64_t outcomes[OUTCOME_COUNT];
    uint64_t retries;
    uint64_t queued;
};

option_parser option_url; // const char *

struct sender;

int sender_create(struct sender **created, const struct destination *destination,
                  struct error *error);

// Sends what it can in a few seconds, and logs what is left.
void sender_destroy(struct sender *sender);

// Any thread may call these. A full queue drops a batch, first of those that have failed.
void sender_enqueue(struct sender *sender, struct push_batch batch);
void sender_count_loss(struct sender *sender, const char *reason);
struct sender_figures sender_figures(struct sender *sender);
size_t sender_most_bytes(struct sender *sender); // that a profile should have, before compression
