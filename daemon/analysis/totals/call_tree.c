#include "daemon/analysis/totals/call_tree.h"

#include "daemon/analysis/select/function_name.h"
#include "daemon/analysis/totals/own_code.h"
#include "daemon/base/memory.h"

// Where a node of the profile led, in one pass. Each root has a pass of its own.
struct visit {
    uint32_t pass;
    uint32_t node : 30;
    uint32_t is_in_wrapper : 1;
    uint32_t has_named_frame : 1;
};

static void init(struct call_tree *tree, const struct selection *selection, unsigned flags,
                 uint32_t callers)
{
    *tree = (struct call_tree){selection, flags, callers};
    tree->visits = memory_zeroed(callers == WHOLE_STACKS ? selection->profile->nodes.count : 1,
                                 sizeof *tree->visits);
    frames_init(&tree->frames, selection->profile, &selection->query->wrappers);
    if (flags & CALL_TREE_OWN_CODE && !selection->query->keeps_all_frames)
        tree->wrappers = selection_wrappers(selection);
}

void call_tree_init(struct call_tree *tree, const struct selection *selection, unsigned flags)
{
    init(tree, selection, flags, WHOLE_STACKS);
}

void call_tree_init_sites(struct call_tree *tree, const struct selection *selection, unsigned flags,
                          uint32_t callers)
{
    init(tree, selection, flags | CALL_TREE_OF_SITES, callers);
}

struct frames call_tree_keep_frames(struct call_tree *tree)
{
    array_free(&tree->nodes);
    array_free(&tree->path);
    table_free(&tree->node_index);
    array_free(&tree->judged);
    array_free(&tree->passages);
    numbering_free(&tree->passage_numbers);
    free(tree->visits);
    return tree->frames;
}

void call_tree_free(struct call_tree *tree)
{
    struct frames frames = call_tree_keep_frames(tree);
    frames_free(&frames);
}

static uint32_t add_node(struct call_tree *tree, uint32_t parent, uint32_t frame)
{
    // Each frame of a stack that is laid out comes here, so it is worth sparing the call.
    bool has_room = tree->nodes.count < tree->nodes.capacity;

    *(has_room ? &tree->nodes.items[tree->nodes.count++] : array_push(&tree->nodes)) =
        (struct call_node){.parent = parent, .frame = frame};
    return (uint32_t)tree->nodes.count - 1;
}

static uint32_t identity(const struct call_tree *tree, uint32_t frame)
{
    return tree->flags & CALL_TREE_BY_LINE ? frame : tree->frames.frames.items[frame].function;
}

static bool merge_into(struct call_tree *tree, uint32_t index, uint32_t parent, uint32_t frame)
{
    struct call_node *node = &tree->nodes.items[index];

    if (node->parent != parent || identity(tree, node->frame) != identity(tree, frame))
        return false;
    node->has_many_lines |= node->frame != frame;
    return true;
}

// Most nodes have one child, so the first is found from its parent and only the others are indexed.
static uint32_t child_of(struct call_tree *tree, uint32_t parent, uint32_t frame)
{
    uint32_t child = tree->nodes.items[parent].first_child;

    if (child == 0) {
        child = add_node(tree, parent, frame);
        tree->nodes.items[parent].first_child = child;
        return child;
    }
    if (merge_into(tree, child, parent, frame))
        return child;

    uint64_t hash = hash_pair(parent, identity(tree, frame));
    table_for_each_match (match, &tree->node_index, hash)
        if (merge_into(tree, match.index, parent, frame))
            return match.index;

    child = add_node(tree, parent, frame);
    table_add(&tree->node_index, hash, child);
    return child;
}

typedef uint32_t node_adder(struct call_tree *tree, uint32_t parent, uint32_t frame);

static inline struct visit descend(struct call_tree *tree, uint32_t root, struct visit visit,
                                   uint32_t location, node_adder *add)
{
    uint32_t count;
    const uint32_t *frames = frames_of_location(&tree->frames, location, &count);

    for (uint32_t i = 0; i < count && !visit.is_in_wrapper; i++) {
        bool has_caller = visit.node != root;
        visit.is_in_wrapper = has_caller && frames_kind(&tree->frames, frames[i]) != FRAME_LABEL &&
                              frames_function(&tree->frames, frames[i])->is_wrapper;
        if (visit.is_in_wrapper)
            break;
        visit.node = add(tree, visit.node, frames[i]);
        visit.has_named_frame |= frames_kind(&tree->frames, frames[i]) == FRAME_NAMED;
    }
    return visit;
}

// Adds the part of a stack's path that is new.
static struct visit visit_whole(struct call_tree *tree, uint32_t root, uint32_t stack)
{
    const struct profile_node *stacks = tree->selection->profile->nodes.items;

    for (; tree->visits[stack].pass != tree->pass; stack = stacks[stack].parent)
        *array_push(&tree->path) = stack;

    struct visit visit = tree->visits[stack];
    while (tree->path.count) {
        stack = tree->path.items[--tree->path.count];
        visit = descend(tree, root, visit, stacks[stack].location, child_of);
        tree->visits[stack] = visit;
    }
    return visit;
}

// Adds a stack as a chain of nodes that nothing links to. The `next_sibling` of each is the node of
// the profile that holds its frame.
static struct visit lay_out(struct call_tree *tree, uint32_t root, uint32_t stack)
{
    const struct profile_node *stacks = tree->selection->profile->nodes.items;
    struct visit visit = {.node = root};
    size_t depth = 0;

    for (uint32_t at = stack; at; at = stacks[at].parent)
        depth++;
    for (uint32_t *next = array_extend(&tree->path, depth); stack; stack = stacks[stack].parent)
        *next++ = stack;
    while (tree->path.count) {
        size_t first = tree->nodes.count;
        stack = tree->path.items[--tree->path.count];
        visit = descend(tree, root, visit, stacks[stack].location, add_node);
        while (first < tree->nodes.count)
            tree->nodes.items[first++].next_sibling = stack;
    }
    return visit;
}

static uint32_t pass_allocators(struct call_tree *tree, uint32_t root, struct visit visit)
{
    uint32_t node = visit.node;

    while (tree->nodes.items[node].parent != root &&
           frames_is_allocator(&tree->frames, tree->nodes.items[node].frame, visit.has_named_frame))
        node = tree->nodes.items[node].parent;
    return node;
}

static struct charged_frame frame_in_chain(const struct call_tree *tree, uint32_t node)
{
    return (struct charged_frame){tree->nodes.items[node].next_sibling,
                                  tree->nodes.items[node].frame};
}

// Replaces the chain that starts at `first` with a path to its labels, the site's nearest callers,
// the site and what that calls. The path's new nodes take no place that is still to be read.
static struct passage keep_nearest(struct call_tree *tree, uint32_t root, uint32_t first,
                                   struct passage in_chain)
{
    uint32_t last = in_chain.called ? in_chain.called : in_chain.site;
    uint32_t nearest = in_chain.site;
    struct passage kept = {0};
    uint32_t node = root;

    for (uint32_t i = 0; i < tree->callers && nearest >= first; i++)
        nearest = call_tree_caller(tree, nearest);
    tree->nodes.count = first;
    for (uint32_t at = first; at <= last; at++) {
        if (at < nearest && call_tree_frame(tree, at)->kind != FRAME_LABEL) {
            at = nearest - 1;
            continue;
        }
        node = child_of(tree, node, tree->nodes.items[at].frame);
        if (at == in_chain.site)
            kept.site = node;
    }
    kept.called = in_chain.called ? node : 0;
    return kept;
}

static struct placement place(struct call_tree *tree, uint32_t root, uint32_t stack, double bytes)
{
    bool is_cut = stack && tree->callers != WHOLE_STACKS;
    uint32_t first = (uint32_t)tree->nodes.count;
    struct visit visit = {0};

    if (stack == 0)
        visit.node = child_of(tree, root, frames_label(&tree->frames, "[no stack]"));
    else
        visit = is_cut ? lay_out(tree, root, stack) : visit_whole(tree, root, stack);

    uint32_t innermost = pass_allocators(tree, root, visit);
    struct passage passage = tree->wrappers
                                 ? own_code_passage(tree, innermost, visit.has_named_frame)
                                 : (struct passage){innermost};
    struct placement placed = {.identity = passage.site};

    if (is_cut) {
        placed = (struct placement){.site = frame_in_chain(tree, passage.site),
                                    frame_in_chain(tree, innermost)};
        for (uint32_t node = first; node <= passage.site; node++)
            placed.identity = hash_fold(placed.identity ^ ~(uint64_t)tree->nodes.items[node].frame,
                                        0x9e3779b97f4a7c15);
        passage = keep_nearest(tree, root, first, passage);
    } else {
        placed.site.frame = placed.innermost.frame = tree->nodes.items[innermost].frame;
    }
    if (tree->wrappers)
        own_code_note(tree, passage, bytes);
    placed.node = passage.site;
    return placed;
}

static void add_site(struct call_tree *tree, uint32_t root, uint32_t site,
                     const struct tally *tally)
{
    if (tally_is_empty(tally))
        return;
    uint32_t node =
        place(tree, root, tree->selection->profile->sites.items[site].node, tally->bytes).node;
    tally_add(&tree->nodes.items[node].total, tally);
}

static void begin_pass(struct call_tree *tree, uint32_t root)
{
    tree->visits[0] = (struct visit){.pass = ++tree->pass, .node = root};
}

static uint32_t add_process_root(struct call_tree *tree, const struct profile_process *process)
{
    char *label = memory_format(
        "%s (pid %u)", profile_text(tree->selection->profile, process->name), process->pid);
    uint32_t root = add_node(tree, 0, frames_label(&tree->frames, label));

    free(label);
    begin_pass(tree, root);
    return root;
}

static void sum_and_link(struct call_tree *tree)
{
    array_for_each (node, &tree->nodes)
        node->first_child = 0;

    for (uint32_t index = (uint32_t)tree->nodes.count - 1; index > 0; index--) {
        struct call_node *node = &tree->nodes.items[index];
        struct call_node *parent = &tree->nodes.items[node->parent];
        if (tally_is_empty(&node->total))
            continue;
        tally_add(&parent->total, &node->total);
        node->next_sibling = parent->first_child;
        parent->first_child = index;
    }
}

// Shares of a measured total are uncertain, and their sum is not.
static void settle_groups(struct call_tree *tree, const struct derived *derived)
{
    struct call_node *nodes = tree->nodes.items;

    if (derived->has_exact_total)
        nodes[0].total.bytes_variance = 0;
    for (uint32_t node = nodes[0].first_child; node; node = nodes[node].next_sibling)
        derived_group_variance(derived, call_tree_function(tree, node)->name,
                               &nodes[node].total.bytes_variance);
}

void call_tree_begin(struct call_tree *tree, const char *root_name)
{
    table_free(&tree->node_index);
    tree->nodes.count = tree->passages.count = 0;
    numbering_free(&tree->passage_numbers);
    begin_pass(tree, add_node(tree, 0, frames_label(&tree->frames, root_name)));
}

uint32_t call_tree_place(struct call_tree *tree, uint32_t stack)
{
    return place(tree, 0, stack, 0).node;
}

struct placement call_tree_identify(struct call_tree *tree, uint32_t stack)
{
    return place(tree, 0, stack, 0);
}

uint32_t call_tree_place_innermost(struct call_tree *tree, uint32_t stack)
{
    const struct wrappers *wrappers = tree->wrappers;

    tree->wrappers = NULL;
    uint32_t node = call_tree_place(tree, stack);
    tree->wrappers = wrappers;
    return node;
}

void call_tree_build(struct call_tree *tree, const struct selected_heap *heap, enum metric metric)
{
    size_t part_count = tree->flags & CALL_TREE_HIGHEST_PEAK ? selection_summed_parts(heap, metric)
                                                             : heap->parts.count;

    tree->has_process_roots = metric == METRIC_PEAK && part_count > 1;
    call_tree_begin(tree, heap->name);

    for (size_t i = 0; i < part_count; i++) {
        const struct heap_part *part = &heap->parts.items[i];
        uint32_t root = tree->has_process_roots ? add_process_root(tree, part->process) : 0;
        array_for_each (site, &part->sites)
            add_site(tree, root, *site, selection_tally(tree->selection, *site, metric));
    }

    table_free(&tree->node_index);
    sum_and_link(tree);
    if (tree->selection->derived)
        settle_groups(tree, tree->selection->derived);
}

void call_tree_build_from(struct call_tree *tree, const site_tallies *sites)
{
    tree->has_process_roots = false;
    call_tree_begin(tree, "");
    array_for_each (each, sites)
        add_site(tree, 0, each->site, each->tally);
    table_free(&tree->node_index);
    sum_and_link(tree);
}

static uint32_t caller_beyond_runtime(const struct call_tree *tree, uint32_t node)
{
    uint32_t parent = tree->nodes.items[node].parent;
    uint32_t beyond = parent;

    while (call_tree_frame(tree, beyond)->kind == FRAME_RUNTIME)
        beyond = tree->nodes.items[beyond].parent;
    return call_tree_frame(tree, node)->kind == FRAME_NAMED ||
                   call_tree_frame(tree, beyond)->kind == FRAME_NAMED
               ? beyond
               : parent;
}

uint32_t call_tree_caller(const struct call_tree *tree, uint32_t node)
{
    uint32_t caller = caller_beyond_runtime(tree, node);
    bool is_own = tree->wrappers && own_code_owner(tree, node) == CODE_OWN;

    while (is_own && own_code_owner(tree, caller) != CODE_OWN &&
           own_code_owner(tree, caller) != CODE_NONE)
        caller = caller_beyond_runtime(tree, caller);
    return caller;
}

uint32_t call_tree_shown_caller(const struct call_tree *tree, uint32_t node)
{
    uint32_t caller = call_tree_caller(tree, node);

    if (call_tree_frame(tree, caller)->kind == FRAME_LABEL)
        return 0;
    return function_name_is_start_up(call_tree_function(tree, caller)->name) ? 0 : caller;
}

struct tally call_tree_self(const struct call_tree *tree, uint32_t node)
{
    const struct call_node *nodes = tree->nodes.items;
    struct tally called = {0};
    struct tally self = nodes[node].total;

    for (uint32_t child = nodes[node].first_child; child; child = nodes[child].next_sibling)
        tally_add(&called, &nodes[child].total);

    // Not tally_remove(), which takes a tally with no sample count to be empty.
    self.bytes -= called.bytes;
    self.blocks -= called.blocks;
    self.bytes_variance = fmax(self.bytes_variance - called.bytes_variance, 0);
    self.blocks_variance -= called.blocks_variance;
    self.samples -= called.samples;
    return self;
}
