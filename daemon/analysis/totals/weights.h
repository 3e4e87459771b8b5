// How much each stack, allocating line and label matters to an output that has room for only
// the heaviest, and the sums of the sites that it merges.
//
// A site weighs the greatest share that it has of any figure of its heap, at any moment. So every
// heap and metric gets its detail, and so does a site that was large for only a while.
#pragma once

#include "daemon/analysis/select/replay.h"
#include "daemon/analysis/totals/shown_site.h"

struct charge {
    struct charged_frame innermost; // once allocator wrappers have folded away
    struct charged_frame own;       // the line that reports show as its site
    uint32_t row;
};

// The sites that would be one row of a report: a line, and its nearest callers.
struct weighed_row {
    uint32_t frames[1 + SHOWN_CALLERS]; // the innermost first
    uint32_t count;
    float weight;
};

struct weights {
    struct frames frames;
    float *of_node;         // with all that it calls
    float *of_string;       // as the name of a thread or a tag
    float *of_frame;        // of the sites that are charged to it, in either way
    struct charge *charges; // of each site
    ARRAY(struct weighed_row) rows;
};

void weights_make(struct weights *weights, const struct selection *selection);
void weights_free(struct weights *weights);

// Makes these rows and their lines outweigh all else, and the other rows weigh nothing.
void weights_favour(struct weights *weights, const shown_sites *favoured);

struct merged_sites {
    struct tally totals[METRIC_COUNT];
    double sizes[SIZE_BUCKETS], lifetimes[LIFETIME_BUCKETS];
    struct tally live, allocated; // as the history is replayed
};

void merged_sites_add(struct merged_sites *sum, const struct selection *selection, uint32_t site);

// Applies a step of one of the sites.
void merged_sites_replay(struct merged_sites *sum, const struct replay_step *step);
