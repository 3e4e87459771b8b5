// A site's figures, and where a profile keeps them. A profile of very many stacks has one sample in
// most of them, and so few different figures: sites with equal ones mostly share one copy.
#pragma once

#include "daemon/profile/tally.h"

// Bucket i holds sizes up to 16 * 4^i bytes, or lifetimes under 10^(i+1) microseconds.
// The last bucket of each has no upper bound.
enum { SIZE_BUCKETS = 12, LIFETIME_BUCKETS = 9 };

struct site_totals {
    struct tally allocated;
    struct tally live;
    // What was live at the heap's peak with this number. If the heap has peaked since, the site
    // has not changed since, and `live` is its share. Use profile_site_peak().
    struct tally peak;
    uint64_t peak_number;
    float sizes[SIZE_BUCKETS];         // blocks allocated
    float lifetimes[LIFETIME_BUCKETS]; // blocks freed
};

// A zeroed one is empty.
struct totals_store {
    struct stored_totals **recent; // by hash; each place keeps the last copy that was made for it
};

// All zero. It needs no store, and letting go of it does nothing.
extern const struct site_totals NO_TOTALS;

// Returns a copy that lasts until it has been let go of as often as it was returned.
const struct site_totals *totals_store_keep(struct totals_store *store,
                                            const struct site_totals *totals);
void totals_store_let_go(struct totals_store *store, const struct site_totals *kept);

// It must keep nothing.
void totals_store_free(struct totals_store *store);
