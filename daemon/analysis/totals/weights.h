// How much each stack, allocating line and label matters to a page, which keeps the heaviest.
//
// A site weighs the greatest share that it has of any figure of its heap, at any moment. So every
// heap and metric gets its detail, and so does a site that was large for only a while.
#pragma once

#include "daemon/analysis/select/display_frames.h"
#include "daemon/analysis/select/selection.h"

// Where a site's blocks are charged once allocator wrappers have folded away.
struct html_charge {
    uint32_t node; // of the profile
    uint32_t frame;
};

struct html_weights {
    float *of_node;              // with all that it calls
    float *of_string;            // as the name of a thread or a tag
    float *of_frame;             // of the sites that are charged to it
    struct html_charge *charges; // of each site
};

// Only the first `snapshots` count.
void html_weights_make(struct html_weights *weights, const struct selection *selection,
                       struct frames *frames, size_t snapshots);
void html_weights_free(struct html_weights *weights);
