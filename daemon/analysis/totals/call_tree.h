// The call tree of one selected heap and one metric, as reports show it: inlined calls are frames
// of their own, and allocator wrappers are charged to their callers. A wrapper that the query names
// goes with all that it calls. The well-known ones go only from the inner end of a stack, since
// some of them also call back into the program.
//
// Node 0 is the root, which is named after the heap, and a parent precedes its children. Where the
// peaks of several processes are shown, the root's children are those processes, each at its own
// peak; the root's total is then good for layout, but is no figure to show.
//
// A tree of sites may keep only the nearest callers of each, under a derived profile's labels. It
// then has as many nodes as there are different rows to show, however many stacks there are.
//
// Building takes time in proportion to the nodes visited, and nothing here recurses.
#pragma once

#include "daemon/analysis/select/display_frames.h"
#include "daemon/analysis/select/libraries.h"
#include "daemon/analysis/select/numbering.h"
#include "daemon/analysis/select/selection.h"

#define WHOLE_STACKS UINT32_MAX // as a number of callers

enum call_tree_flag {
    CALL_TREE_BY_LINE = 1,      // keep apart the calls from different lines of a function
    CALL_TREE_HIGHEST_PEAK = 2, // of the peaks of several processes, take only the highest
    // Charge the innermost frame of the user's own code, and count only such frames as callers,
    // unless the query keeps all frames. The libraries and wrappers that it calls have no figures.
    CALL_TREE_OWN_CODE = 4,
    CALL_TREE_OF_SITES = CALL_TREE_BY_LINE | CALL_TREE_OWN_CODE, // as people are shown them
};

struct call_node {
    uint32_t parent;
    uint32_t first_child, next_sibling; // 0 for none; nodes with nothing in them are not linked
    uint32_t frame : 31;
    uint32_t has_many_lines : 1; // `frame` is only one of those merged here
    struct tally total;          // with all that it calls
};

struct judged_frame {
    struct code_origin origin;
    bool is_wrapper;
};

// A site, and the frame below it that is no site.
struct passage {
    uint32_t site, called; // nodes
    double bytes;          // of the heaviest stack that was charged to the site
};

struct charged_frame {
    uint32_t node; // of the profile
    uint32_t frame;
};

struct placement {
    uint32_t node;     // to charge
    uint64_t identity; // of the frames down to that one, with those that the tree does not keep
    // Only in a tree that keeps some callers: the frame that is charged, and the innermost that is
    // no allocator.
    struct charged_frame site, innermost;
};

struct call_tree {
    const struct selection *selection;
    unsigned flags;
    uint32_t callers;     // that it keeps of each site
    struct frames frames; // kept from one build to the next
    ARRAY(struct call_node) nodes;
    bool has_process_roots;

    struct table node_index;
    struct visit *visits; // of each node of the profile, with WHOLE_STACKS
    uint32_t pass;
    ARRAY(uint32_t) path;

    // With CALL_TREE_OWN_CODE. A caller may give it the wrappers of another profile.
    const struct wrappers *wrappers;
    ARRAY(struct judged_frame) judged; // of each frame
    ARRAY(struct passage) passages;    // of the nodes that were charged for what they called
    struct numbering passage_numbers;
};

void call_tree_init(struct call_tree *tree, const struct selection *selection, unsigned flags);
void call_tree_init_sites(struct call_tree *tree, const struct selection *selection, unsigned flags,
                          uint32_t callers);
void call_tree_free(struct call_tree *tree);

// Frees all but the frames, which become the caller's.
struct frames call_tree_keep_frames(struct call_tree *tree);

// Replaces the nodes.
void call_tree_build(struct call_tree *tree, const struct selected_heap *heap, enum metric metric);

struct site_tally {
    uint32_t site;
    const struct tally *tally;
};

typedef ARRAY(struct site_tally) site_tallies;

// The same from figures that the caller has picked.
void call_tree_build_from(struct call_tree *tree, const site_tallies *sites);

// For a caller that keeps its own figures: call_tree_begin() replaces the nodes with a root, and
// call_tree_place() returns the node to charge for a stack of the profile, adding those it needs.
void call_tree_begin(struct call_tree *tree, const char *root_name);
uint32_t call_tree_place(struct call_tree *tree, uint32_t stack);
struct placement call_tree_identify(struct call_tree *tree, uint32_t stack);

// The node that would be charged without CALL_TREE_OWN_CODE.
uint32_t call_tree_place_innermost(struct call_tree *tree, uint32_t stack);

// The node's parent; but the runtime's frames that run a named frame, or are run by one, are passed
// over. This is the caller that lists of sites show.
uint32_t call_tree_caller(const struct call_tree *tree, uint32_t node);

// The same, or 0 if it is a label or the runtime's start-up, and so not worth showing.
uint32_t call_tree_shown_caller(const struct call_tree *tree, uint32_t node);

// The library or wrapper that most of the node's blocks came through, or nothing.
const char *call_tree_via(const struct call_tree *tree, uint32_t node);

// The program's own wrapper, if that is what they came through, and otherwise the node itself.
uint32_t call_tree_allocating_line(const struct call_tree *tree, uint32_t node);

// What the node allocated itself.
struct tally call_tree_self(const struct call_tree *tree, uint32_t node);

static inline const struct function *call_tree_function(const struct call_tree *tree, uint32_t node)
{
    return frames_function(&tree->frames, tree->nodes.items[node].frame);
}

static inline const struct frame *call_tree_frame(const struct call_tree *tree, uint32_t node)
{
    return &tree->frames.frames.items[tree->nodes.items[node].frame];
}
