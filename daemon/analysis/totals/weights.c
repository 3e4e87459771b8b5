#include "daemon/analysis/totals/weights.h"

#include <math.h>
#include <string.h>

#include "daemon/analysis/totals/ranking.h"
#include "daemon/base/memory.h"

// A pprof file that is a difference has negative figures.
static float weight_of(const struct tally *part, const struct tally *whole)
{
    struct tally size = {fabs(part->bytes), fabs(part->blocks)};
    return (float)fmin(greater_share(&size, whole), 1);
}

// Each site's greatest share of its heap's peak in the snapshots.
static float *weigh_history(const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    float *weights = memory_zeroed(profile->sites.count + 1, sizeof *weights);

    for (size_t i = 0; i < selection->snapshot_count; i++) {
        array_for_each (change, &profile->snapshots.items[i].changes) {
            const struct selected_heap *heap =
                selection->heap_of[profile->sites.items[change->site].heap];
            if (heap)
                weights[change->site] = fmaxf(weights[change->site],
                                              weight_of(&change->live, &heap->totals[METRIC_PEAK]));
        }
    }
    return weights;
}

static uint32_t row_of(struct weights *weights, struct grouping *rows, uint32_t node)
{
    uint32_t number = grouping_index(rows, node);

    if (number < weights->rows.count)
        return number;

    struct weighed_row *row = array_push(&weights->rows);
    do
        row->frames[row->count++] = rows->tree->nodes.items[node].frame;
    while (row->count < COUNT_OF(row->frames) && (node = call_tree_shown_caller(rows->tree, node)));
    return number;
}

static void weigh_site(struct weights *weights, struct call_tree *tree, struct grouping *rows,
                       const struct selected_heap *heap, uint32_t index, float *weight)
{
    const struct profile_site *site = &tree->selection->profile->sites.items[index];
    struct placement placed = call_tree_identify(tree, site->node);
    uint32_t row = row_of(weights, rows, placed.node);

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        *weight = fmaxf(*weight, weight_of(selection_tally(tree->selection, index, metric),
                                           &heap->totals[metric]));
    weights->of_node[site->node] += *weight;
    weights->of_string[site->thread] += *weight;
    weights->of_string[site->tag] += *weight;
    weights->rows.items[row].weight += *weight;
    weights->charges[index] = (struct charge){placed.innermost, placed.site, row};
}

void weights_make(struct weights *weights, const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    float *of_site = weigh_history(selection);
    struct call_tree tree;
    struct grouping rows = {&tree, SHOWN_CALLERS};

    *weights = (struct weights){0};
    weights->of_node = memory_zeroed(profile->nodes.count, sizeof(float));
    weights->of_string = memory_zeroed(profile->strings.count, sizeof(float));
    weights->charges = memory_zeroed(profile->sites.count + 1, sizeof *weights->charges);

    call_tree_init_sites(&tree, selection, 0, SHOWN_CALLERS);
    call_tree_begin(&tree, "");
    array_for_each (heap, &selection->heaps)
        array_for_each (part, &heap->parts)
            array_for_each (site, &part->sites)
                weigh_site(weights, &tree, &rows, heap, *site, &of_site[*site]);
    grouping_free(&rows);
    weights->frames = call_tree_keep_frames(&tree);

    for (size_t node = profile->nodes.count - 1; node > 0; node--)
        weights->of_node[profile->nodes.items[node].parent] += weights->of_node[node];

    weights->of_frame = memory_zeroed(weights->frames.frames.count + 1, sizeof(float));
    for (size_t site = 0; site < profile->sites.count; site++) {
        const struct charge *charge = &weights->charges[site];
        if (charge->innermost.node)
            weights->of_frame[charge->innermost.frame] += of_site[site];
        if (charge->own.frame != charge->innermost.frame)
            weights->of_frame[charge->own.frame] += of_site[site];
    }
    free(of_site);
}

static bool has_name(const struct frames *frames, uint32_t frame, const struct shown_frame *shown)
{
    return strcmp(frames_function(frames, frame)->name, shown->name) == 0;
}

static void favour(struct weights *weights, struct weighed_row *row, const struct shown_site *site)
{
    const struct frames *frames = &weights->frames;
    const struct frame *frame = &frames->frames.items[row->frames[0]];
    bool is_same = row->count == site->count;

    if (frame->line != site->frames[0].line || !has_name(frames, row->frames[0], site->frames) ||
        strcmp(profile_text(frames->profile, frame->file), site->frames[0].file) != 0)
        return;
    weights->of_frame[row->frames[0]] = INFINITY;
    for (size_t i = 1; is_same && i < site->count; i++)
        is_same = has_name(frames, row->frames[i], &site->frames[i]);
    if (is_same)
        row->weight = INFINITY;
}

void weights_favour(struct weights *weights, const shown_sites *favoured)
{
    array_for_each (row, &weights->rows) {
        row->weight = 0;
        array_for_each (site, favoured)
            favour(weights, row, site);
    }
}

void weights_free(struct weights *weights)
{
    frames_free(&weights->frames);
    free(weights->of_node);
    free(weights->of_string);
    free(weights->of_frame);
    free(weights->charges);
    array_free(&weights->rows);
}

void merged_sites_add(struct merged_sites *sum, const struct selection *selection, uint32_t site)
{
    const struct site_totals *totals = selection->profile->sites.items[site].totals;

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        tally_add(&sum->totals[metric], selection_tally(selection, site, metric));

    // The histograms are of the whole run, and a snapshot has none.
    for (int i = 0; i < SIZE_BUCKETS && !selection->past; i++)
        sum->sizes[i] += totals->sizes[i];
    for (int i = 0; i < LIFETIME_BUCKETS && !selection->past; i++)
        sum->lifetimes[i] += totals->lifetimes[i];
}

void merged_sites_replay(struct merged_sites *sum, const struct replay_step *step)
{
    struct tally before = replay_live_before(step), after = replay_live(step);

    tally_add(&sum->live, &after);
    tally_add(&sum->allocated, &step->after->allocated);
    tally_remove(&sum->live, &before);
    tally_remove(&sum->allocated, &step->before->allocated);
}
