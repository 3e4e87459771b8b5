// Follows the stacks of one process's heap, and the process's memory, through the snapshots.
#pragma once

#include "daemon/analysis/totals/call_tree.h"
#include "daemon/analysis/verdicts/growth.h"

// The sites of one stack, which differ in thread or tag, or several stacks together.
struct track {
    uint32_t node, site, stacks;
    uint32_t frame;      // of one of its stacks
    bool has_many_lines; // its stacks have only a wrapper in common
    bool is_pooled;      // its stacks are judged only with the others that end in their line
    bool is_hidden;      // it is inherited or filtered out, and serves only to explain the others
    float largest;       // the live bytes of `site`
    float final_live;    // at the selection's moment
    float old_frees;     // blocks that were freed after a good part of the run
    struct growth_series series;
};

typedef ARRAY(struct track) track_list;

// Set the tree and zero the rest. One serves for many processes in turn.
struct tracks {
    struct call_tree *tree;
    track_list all;
    struct growth_times times;
    struct growth_series memory; // the process's anonymous memory; zero if unknown
    double capacity_rise;        // the heap's, at its mean pace, from the first period to the last
    struct site_state *sites;    // private
    struct search *search;       // likewise
    struct heap_history *histories; // likewise
};

// Returns false if the process's history is too short to judge. The profile must have a snapshot.
bool tracks_follow(struct tracks *tracks, const struct heap_part *part);
void tracks_free(struct tracks *tracks);

// Follows sums of the tracks in their stead, once. `sum_of` gives each track's, or PROFILE_NONE.
void tracks_follow_sums(struct tracks *tracks, const uint32_t *sum_of, track_list *sums);

// Adds one track's blocks to another's. A level is a period's lowest point, which the two may reach
// at different moments, so their levels add up to too little.
void track_join(struct track *track, const struct track *part);

// The node by which a track is known.
static inline uint32_t track_line(const struct call_tree *tree, const struct track *track)
{
    return track->has_many_lines ? call_tree_allocating_line(tree, track->node) : track->node;
}
