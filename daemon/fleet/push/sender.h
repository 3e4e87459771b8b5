// Posts profiles to Pyroscope from a bounded queue, on a thread of its own.
//
// Pyroscope adds up whatever it is sent. So a profile is sent again only when the server is known
// not to have taken it, and one whose outcome is unknown is counted but not retried.
#pragma once

#include <stdint.h>

#include "daemon/fleet/shared/secret.h"

struct destination {
    const char *url;
    struct secret credentials; // USER:PASSWORD, or a bearer token
    const char *tenant;
    const char *ca_file;
};

// One profile, as one request. `series` and `body` are from malloc.
struct push_batch {
    char *series;         // app{key=value}
    uint64_t from, until; // seconds since 1970
    char *body;
    size_t size;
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

// The destination must outlive it.
int sender_create(struct sender **created, const struct destination *destination,
                  struct error *error);

// Sends what it can in a few seconds, and logs what is left.
void sender_destroy(struct sender *sender);

// Any thread may call these. A full queue drops its oldest batch.
void sender_enqueue(struct sender *sender, struct push_batch batch);
void sender_count_loss(struct sender *sender, const char *reason);
struct sender_figures sender_figures(struct sender *sender);
