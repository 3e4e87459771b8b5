// How much each stack, allocating line and label matters to an output that has room for only
// the heaviest, and the sums of the sites that it merges.
//
// A site weighs the greatest share that it has of any figure of its heap, at any moment. So every
// heap and metric gets its detail, and so does a site that was large for only a while.
#pragma once

#include "daemon/analysis/select/display_frames.h"
#include "daemon/analysis/select/selection.h"

// Where a site's blocks are charged once allocator wrappers have folded away.
struct charge {
    uint32_t node; // of the profile
    uint32_t frame;
};

struct weights {
    struct frames frames;
    float *of_node;         // with all that it calls
    float *of_string;       // as the name of a thread or a tag
    float *of_frame;        // of the sites that are charged to it
    struct charge *charges; // of each site
};

void weights_make(struct weights *weights, const struct selection *selection);
void weights_free(struct weights *weights);

struct merged_sites {
    struct tally totals[METRIC_COUNT];
    double sizes[SIZE_BUCKETS], lifetimes[LIFETIME_BUCKETS];
    struct tally live, allocated; // as the history is replayed
};

void merged_sites_add(struct merged_sites *sum, const struct selection *selection, uint32_t site);

// Applies a change of one of the sites. `before` is that site's change before it, or NULL.
void merged_sites_replay(struct merged_sites *sum, const struct snapshot_change *before,
                         const struct snapshot_change *change);
