// The sites of a page and their history. The page does its own sums, so it gets sites and not a
// finished tree.
//
// Where there are too many, light ones merge, and nothing goes missing. The light part of a stack
// becomes one frame, HTML_SMALL_CALLS, which is followed by the user's line and the line that
// allocated, each if it is heavy over all its stacks. Light threads and tags merge too; processes
// and heaps never do, nor do the groups of a derived profile.
#include <math.h>

#include "daemon/analysis/select/holders.h"
#include "daemon/analysis/select/numbering.h"
#include "daemon/analysis/select/replay.h"
#include "daemon/analysis/totals/weights.h"
#include "daemon/base/memory.h"
#include "daemon/report/html/draft.h"
#include "daemon/report/html/parts.h"

enum { MOST_FINDINGS = 200 };

// Only one view is shown at a time, so their sites cost the page nothing but bytes. The first keeps
// about so many, and all the others share as many.
enum { DERIVED_SITES = 10000 };

struct page_site {
    struct merged_sites sum;
    bool has_changed;
};

// What lasts from one attempt to the next.
struct source {
    const struct selection *selection;
    const struct profile *profile;
    struct weights weights;
    struct replay replay;
    uint32_t small_calls, no_stack;
    double least_weight; // whatever the draft's
};

// The heaps, and then each view.
typedef ARRAY(struct source) source_list;

struct attempt {
    struct html_draft *draft;
    struct source *source;
    double least_weight;
    ARRAY(struct html_site_key) keys;
    ARRAY(struct page_site) sites; // one for each key, once it is known that they fit
    struct numbering key_parts, key_numbers;
    uint32_t *stack_of_node; // 0 until it is needed
    uint32_t *page_site_of;  // each site of the profile, plus one; 0 if it is not selected
    ARRAY(uint32_t) path;
};

static const char *role_of(struct source *source, uint32_t frame)
{
    if (frame == source->small_calls || frame == source->no_stack ||
        frames_kind(&source->weights.frames, frame) == FRAME_LABEL)
        return "label";
    if (frames_function(&source->weights.frames, frame)->is_wrapper)
        return "wrapper";
    if (frames_is_allocator(&source->weights.frames, frame, false))
        return "allocator";
    return frames_kind(&source->weights.frames, frame) == FRAME_RUNTIME ? "runtime" : "";
}

static uint32_t call(struct attempt *attempt, uint32_t caller, uint32_t index)
{
    if (html_draft_knows(attempt->draft, index))
        return html_draft_call(attempt->draft, caller, index, NULL);

    struct source *source = attempt->source;
    const struct frame *frame = &source->weights.frames.frames.items[index];
    const struct function *function = frames_function(&source->weights.frames, index);
    struct html_frame described = {
        .name = function->name,
        .short_name = function->short_name,
        .role = role_of(source, index),
        .module = profile_text(source->profile, frame->module),
        .file = profile_text(source->profile, frame->file),
        .line = frame->line,
        .is_inlined = frame->is_inlined,
        .is_library = library_is_passed_over(&source->weights.frames, index),
    };

    return html_draft_call(attempt->draft, caller, index, &described);
}

static uint32_t whole_stack(struct attempt *attempt, uint32_t node)
{
    const struct profile_node *nodes = attempt->source->profile->nodes.items;

    for (; node && !attempt->stack_of_node[node]; node = nodes[node].parent)
        *array_push(&attempt->path) = node;

    uint32_t stack = attempt->stack_of_node[node];
    while (attempt->path.count) {
        uint32_t count;
        node = attempt->path.items[--attempt->path.count];
        const uint32_t *frames =
            frames_of_location(&attempt->source->weights.frames, nodes[node].location, &count);
        for (uint32_t i = 0; i < count; i++)
            stack = call(attempt, stack, frames[i]);
        attempt->stack_of_node[node] = stack;
    }
    return stack;
}

// The innermost node of a stack that is heavy enough to keep. A derived profile keeps its groups.
static uint32_t last_kept(const struct attempt *attempt, uint32_t node)
{
    const struct source *source = attempt->source;

    while (node && source->weights.of_node[node] < attempt->least_weight) {
        uint32_t parent = source->profile->nodes.items[node].parent;
        if (parent == 0 && source->selection->derived)
            break;
        node = parent;
    }
    return node;
}

static bool is_heavy(const struct attempt *attempt, uint32_t frame)
{
    return attempt->source->weights.of_frame[frame] >= attempt->least_weight;
}

// A parent precedes its children, so a frame whose node is not above `kept` is in the stack.
static uint32_t pruned_stack(struct attempt *attempt, uint32_t kept, const struct charge *charge)
{
    uint32_t small_calls = attempt->source->small_calls;
    uint32_t stack = whole_stack(attempt, kept);

    if (kept >= charge->innermost.node)
        return stack;
    if (kept < charge->own.node && charge->own.frame != charge->innermost.frame &&
        is_heavy(attempt, charge->own.frame))
        stack = call(attempt, call(attempt, stack, small_calls), charge->own.frame);

    stack = call(attempt, stack, small_calls);
    return is_heavy(attempt, charge->innermost.frame)
               ? call(attempt, stack, charge->innermost.frame)
               : stack;
}

static uint32_t pruned_origin(struct attempt *attempt, uint32_t kept, const struct charge *charge)
{
    const struct weighed_row *row = &attempt->source->weights.rows.items[charge->row];
    uint32_t origin = 0;

    if (kept < charge->own.node && row->weight < attempt->least_weight) {
        origin = call(attempt, 0, attempt->source->small_calls);
        return is_heavy(attempt, charge->own.frame) ? call(attempt, origin, charge->own.frame)
                                                    : origin;
    }
    for (uint32_t i = row->count; i-- > 0;)
        origin = call(attempt, origin, row->frames[i]);
    return origin;
}

static void place_site(struct attempt *attempt, uint32_t site, struct html_site_key *key)
{
    const struct source *source = attempt->source;
    const struct charge *charge = &source->weights.charges[site];
    uint32_t node = source->profile->sites.items[site].node;
    uint32_t kept = last_kept(attempt, node);

    key->stack = node ? pruned_stack(attempt, kept, charge) : call(attempt, 0, source->no_stack);
    key->origin = node ? pruned_origin(attempt, kept, charge) : key->stack;
}

static uint32_t pruned_label(struct attempt *attempt, uint32_t string)
{
    const struct source *source = attempt->source;
    bool is_light = source->weights.of_string[string] < attempt->least_weight;

    if (string == 0)
        return 0;
    return profile_string(attempt->draft->pool,
                          is_light ? "[others]" : profile_text(source->profile, string));
}

// Returns false if the site makes the draft too large.
static bool add_site(struct attempt *attempt, uint32_t heap, uint32_t index)
{
    const struct selection *selection = attempt->source->selection;
    const struct profile_site *site = &selection->profile->sites.items[index];
    struct html_site_key key = {heap, selection->profile->heaps.items[site->heap].process};

    place_site(attempt, index, &key);
    key.thread = pruned_label(attempt, site->thread);
    key.tag = pruned_label(attempt, site->tag);
    key.is_apart = !holding_counts(holder_of(selection, site)->now, site);
    key.is_shared = !holding_counts(holder_of(selection, site)->while_running, site);

    uint32_t owner = numbering_of_pair(
        &attempt->key_parts, key.heap << 2 | key.is_apart << 1 | key.is_shared, key.process);
    uint32_t labels = numbering_of_pair(&attempt->key_parts, key.thread, key.tag);
    uint32_t stacks = numbering_of_pair(&attempt->key_parts, key.stack, key.origin);
    uint32_t number = numbering_of_pair(&attempt->key_numbers, stacks,
                                        numbering_of_pair(&attempt->key_parts, owner, labels));
    attempt->page_site_of[index] = number + 1;
    if (number < attempt->keys.count)
        return true;

    *array_push(&attempt->keys) = key;
    if (!selection->derived)
        html_draft_count_site(attempt->draft, key.stack);
    return html_draft_fits(attempt->draft);
}

static bool gather_sites(struct attempt *attempt)
{
    const struct selection *selection = attempt->source->selection;

    for (uint32_t heap = 0; heap < selection->heaps.count; heap++)
        array_for_each (part, &selection->heaps.items[heap].parts)
            array_for_each (site, &part->sites)
                if (!add_site(attempt, heap, *site))
                    return false;

    struct page_site *sites = array_extend(&attempt->sites, attempt->keys.count);
    for (uint32_t site = 0; site < selection->profile->sites.count; site++) {
        uint32_t number = attempt->page_site_of[site];
        if (number)
            merged_sites_add(&sites[number - 1].sum, selection, site);
        const struct profile_site *entry = &selection->profile->sites.items[site];
        if (number && attempt->keys.items[number - 1].is_apart &&
            holding_counts(holder_of(selection, entry)->alone, entry))
            tally_add(&sites[number - 1].sum.totals[METRIC_LIVE], selection_held(selection, site));
    }
    return true;
}

static void write_histogram(struct json_writer *json, const char *name, const double *counts,
                            size_t length)
{
    while (length > 0 && counts[length - 1] == 0)
        length--;

    json_open(json, name, '[');
    for (size_t i = 0; i < length; i++)
        json_put_rounded(json, NULL, rint(counts[i] * 10) / 10);
    json_close(json, ']');
}

static void write_site(struct html_draft *draft, const struct html_site_key *key,
                       const struct merged_sites *sum)
{
    struct json_writer *json = &draft->json;

    html_draft_open_site(draft, key);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        json_open(json, metric_name(metric), '[');
        if (!tally_is_empty(&sum->totals[metric]))
            html_put_tally(json, &sum->totals[metric]);
        if (sum->totals[metric].excess > 0 && !tally_is_empty(&sum->totals[metric]))
            json_put_rounded(json, NULL, sum->totals[metric].excess);
        json_close(json, ']');
    }
    write_histogram(json, "sizes", sum->sizes, SIZE_BUCKETS);
    write_histogram(json, "lifetimes", sum->lifetimes, LIFETIME_BUCKETS);
    json_close(json, '}');
}

// `taken` counts the steps of each heap of the profile that are done.
static void replay(struct attempt *attempt, size_t snapshot, size_t *taken)
{
    const struct source *source = attempt->source;

    for (size_t heap = 0; heap < source->profile->heaps.count; heap++) {
        const replay_steps *steps = &source->replay.of_heaps[heap];
        for (; taken[heap] < steps->count && steps->items[taken[heap]].snapshot == snapshot;
             taken[heap]++) {
            const struct replay_step *step = &steps->items[taken[heap]];
            struct page_site *site =
                &attempt->sites.items[attempt->page_site_of[step->after->site] - 1];
            merged_sites_replay(&site->sum, step);
            site->has_changed = true;
        }
    }
}

static void write_moment(struct attempt *attempt, const struct profile_snapshot *snapshot)
{
    struct json_writer *json = &attempt->draft->json;

    json_open(json, NULL, '{');
    html_put_time(json, "time", snapshot->time);
    json_put_text(json, "name", profile_text(attempt->source->profile, snapshot->name));

    json_open(json, "rss", '[');
    array_for_each (rss, &snapshot->rss) {
        json_put_whole(json, NULL, rss->process);
        json_put_whole(json, NULL, rss->bytes);
        json_put_whole(json, NULL, rss->own_bytes);
        json_put_whole(json, NULL, rss->proportional_bytes);
    }
    json_close(json, ']');

    json_open(json, "changes", '[');
    array_for_each (site, &attempt->sites) {
        if (!site->has_changed)
            continue;
        json_put_whole(json, NULL, (uint64_t)(site - attempt->sites.items));
        html_put_tally(json, &site->sum.live);
        html_put_tally(json, &site->sum.allocated);
        site->has_changed = false;
    }
    json_close(json, ']');
    json_close(json, '}');
}

static void write_history(struct attempt *attempt)
{
    const struct source *source = attempt->source;
    const struct profile_snapshot *snapshots = source->profile->snapshots.items;
    size_t *taken = memory_zeroed(source->profile->heaps.count + 1, sizeof *taken);

    json_open(&attempt->draft->json, "moments", '[');
    write_moment(attempt, &(struct profile_snapshot){0});
    for (size_t i = 0; i < source->selection->snapshot_count && html_draft_fits(attempt->draft);
         i++) {
        replay(attempt, i, taken);
        write_moment(attempt, &snapshots[i]);
    }
    if (!source->selection->past)
        write_moment(attempt, &(struct profile_snapshot){.time = source->selection->time});
    json_close(&attempt->draft->json, ']');
    free(taken);
}

static void write_findings(struct attempt *attempt)
{
    const struct selection *selection = attempt->source->selection;
    const struct profile *profile = selection->profile;
    struct json_writer *json = &attempt->draft->json;
    size_t count = 0;

    json_open(json, "findings", '[');
    array_for_each (finding, &profile->findings) {
        const struct selected_heap *heap = selection->heap_of[finding->heap];
        if (!heap || count++ >= MOST_FINDINGS)
            continue;

        json_open(json, NULL, '{');
        json_put_whole(json, "heap", (uint64_t)(heap - selection->heaps.items));
        json_put_whole(json, "process", profile->heaps.items[finding->heap].process);
        json_put_whole(json, "stack", whole_stack(attempt, finding->node));
        json_put_whole(json, "otherStack", whole_stack(attempt, finding->other_node));
        html_put_time(json, "time", finding->time);
        json_put_text(json, "text", profile_text(profile, finding->text));
        json_close(json, '}');
    }
    json_close(json, ']');
    json_put_whole(json, "findingCount", count);
}

static void draft_source(struct html_draft *draft, struct source *source)
{
    bool is_derived = source->selection->derived;
    struct attempt attempt = {
        .draft = draft,
        .source = source,
        .least_weight = fmax(draft->least_weight, source->least_weight),
        .stack_of_node = memory_untouched(source->profile->nodes.count, sizeof(uint32_t)),
        .page_site_of = memory_zeroed(source->profile->sites.count + 1, sizeof(uint32_t)),
    };

    html_draft_forget_keys(draft);
    bool fits = gather_sites(&attempt);
    if (fits) {
        json_open(&draft->json, is_derived ? NULL : "sites", '[');
        for (size_t i = 0; i < attempt.keys.count; i++)
            write_site(draft, &attempt.keys.items[i], &attempt.sites.items[i].sum);
        json_close(&draft->json, ']');
    }
    if (fits && !is_derived) {
        write_history(&attempt);
        write_findings(&attempt);
    }

    array_free(&attempt.sites);
    array_free(&attempt.path);
    array_free(&attempt.keys);
    numbering_free(&attempt.key_parts);
    numbering_free(&attempt.key_numbers);
    free(attempt.stack_of_node);
    free(attempt.page_site_of);
}

static void draft_sites(struct html_draft *draft, void *context)
{
    source_list *sources = context;

    draft_source(draft, &sources->items[0]);
    json_open(&draft->json, "derivedSites", '[');
    for (size_t i = 1; i < sources->count && html_draft_fits(draft); i++)
        draft_source(draft, &sources->items[i]);
    json_close(&draft->json, ']');
}

// Stacks, and the rows that they end in, can each be few and still make many sites together.
static bool has_room_for(const struct attempt *attempt, double room)
{
    const struct source *source = attempt->source;
    struct numbering keys = {0};

    for (size_t site = 0; site < source->profile->sites.count && (double)keys.keys.count <= room;
         site++) {
        uint32_t row = source->weights.charges[site].row;
        bool is_heavy = row < source->weights.rows.count &&
                        source->weights.rows.items[row].weight >= attempt->least_weight;
        numbering_of_pair(&keys, last_kept(attempt, source->profile->sites.items[site].node),
                          is_heavy ? row : PROFILE_NONE);
    }

    bool has_room = (double)keys.keys.count <= room;
    numbering_free(&keys);
    return has_room;
}

static double least_weight_of_view(struct source *source, double room)
{
    struct attempt attempt = {.source = source, .least_weight = 1 / room};

    if ((double)source->profile->sites.count <= room)
        return 0;
    while (attempt.least_weight < 1 && !has_room_for(&attempt, 2 * room))
        attempt.least_weight *= 2;
    return attempt.least_weight;
}

static void init_source(struct source *source, const struct selection *selection)
{
    *source = (struct source){.selection = selection, .profile = selection->profile};
    weights_make(&source->weights, selection);
    replay_init_with_shared(&source->replay, selection);
    source->small_calls = frames_label(&source->weights.frames, HTML_SMALL_CALLS);
    source->no_stack = frames_label(&source->weights.frames, "[no stack]");
}

void html_put_sites(struct json_writer *json, const struct selection *selection,
                    const html_views *views, const shown_sites *named)
{
    source_list sources = {0};
    struct source *items = array_extend(&sources, 1 + views->count);

    init_source(&items[0], selection);
    weights_favour(&items[0].weights, named);
    for (size_t i = 0; i < views->count; i++) {
        struct source *source = &items[1 + i];
        double room = DERIVED_SITES / (i ? (double)views->count - 1 : 1);
        init_source(source, &views->items[i]->selection);
        source->least_weight = least_weight_of_view(source, room);
    }

    html_write_fitting(json, draft_sites, &sources);
    array_for_each (source, &sources) {
        weights_free(&source->weights);
        replay_free(&source->replay);
    }
    array_free(&sources);
}
