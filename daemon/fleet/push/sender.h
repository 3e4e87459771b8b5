// Posts profiles to Pyroscope from a bounded queue, on a thread of its own.
//
// Pyroscope adds up whatever it is sent. So a profile is sent again only when the server is known
// not to have taken it, and one whose fate is unknown is counted and let go.
#pragma once

#include <stdint.h>

#include "daemon/fleet/shared/secret.h"

struct destination {
    const char *url;
    struct secret credentials; // USER:PASSWORD, or a bearer token
    const char *tenant;
    const char *ca_file;
};

// One request. Both of its blocks are from malloc.
struct parcel {
    char *series;         // app{key=value}
    uint64_t from, until; // seconds since 1970
    char *body;
    size_t size;
};

enum fate { FATE_SENT, FATE_REFUSED, FATE_UNCONFIRMED, FATE_DROPPED, FATE_COUNT };

struct sender_figures {
    uint64_t fates[FATE_COUNT];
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

// Any thread may call these. A full queue drops its oldest parcel.
void sender_take(struct sender *sender, struct parcel parcel);
void sender_count_loss(struct sender *sender, const char *reason);
struct sender_figures sender_figures(struct sender *sender);
