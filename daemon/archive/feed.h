// Applies one client's updates to the session's profile, translating the client's numbers into the
// profile's and naming addresses as stacks first use them. It runs on the archive's thread.
#pragma once

#include "daemon/intake/update.h"
#include "daemon/profile/prune.h"
#include "daemon/symbols/symbolizer.h"

struct feed *feed_create(void);
void feed_destroy(struct feed *feed);

// Takes the update's files, and returns the index of its process.
uint32_t feed_apply(struct feed *feed, struct update *update, struct profile *profile,
                    struct symbolizer *symbolizer);

// Follows profile_prune(), which must have kept the feed's process.
void feed_renumber(struct feed *feed, const struct renumbering *renumbering);
