#include "daemon/analysis/totals/weights.h"

#include <math.h>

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

static bool has_named_frame(struct frames *frames, uint32_t node)
{
    const struct profile_node *nodes = frames->profile->nodes.items;
    uint32_t count;

    for (; node; node = nodes[node].parent)
        if (frames_kind(frames, *frames_of_location(frames, nodes[node].location, &count)) ==
            FRAME_NAMED)
            return true;
    return false;
}

// Follows the rules of call_tree.h, from the inner end of the stack.
static struct charge find_charge(struct frames *frames, uint32_t node)
{
    const struct profile_node *nodes = frames->profile->nodes.items;
    struct charge charge = {0};
    bool folds_runtime = frames->has_runtime && has_named_frame(frames, node);
    bool is_settled = false;

    for (; node && !(is_settled && frames->wrappers->count == 0); node = nodes[node].parent) {
        uint32_t count;
        const uint32_t *list = frames_of_location(frames, nodes[node].location, &count);

        while (count-- > 0) {
            bool has_caller = count > 0 || nodes[node].parent;
            if (has_caller && frames_function(frames, list[count])->is_wrapper) {
                is_settled = false;
            } else if (!is_settled) {
                charge = (struct charge){node, list[count]};
                is_settled = !frames_is_allocator(frames, list[count], folds_runtime);
            }
        }
    }
    return charge;
}

static void weigh_part(struct weights *weights, const struct selection *selection,
                       const struct selected_heap *heap, const struct heap_part *part,
                       float *of_site)
{
    array_for_each (index, &part->sites) {
        const struct profile_site *site = &selection->profile->sites.items[*index];

        for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
            const struct tally *tally = selection_tally(selection, *index, metric);
            of_site[*index] = fmaxf(of_site[*index], weight_of(tally, &heap->totals[metric]));
        }
        weights->of_node[site->node] += of_site[*index];
        weights->of_string[site->thread] += of_site[*index];
        weights->of_string[site->tag] += of_site[*index];
    }
}

void weights_make(struct weights *weights, const struct selection *selection, struct frames *frames)
{
    const struct profile *profile = selection->profile;
    float *of_site = weigh_history(selection);

    weights->of_node = memory_zeroed(profile->nodes.count, sizeof(float));
    weights->of_string = memory_zeroed(profile->strings.count, sizeof(float));
    weights->charges = memory_zeroed(profile->sites.count + 1, sizeof *weights->charges);

    array_for_each (heap, &selection->heaps) {
        array_for_each (part, &heap->parts) {
            weigh_part(weights, selection, heap, part, of_site);
            array_for_each (site, &part->sites)
                weights->charges[*site] = find_charge(frames, profile->sites.items[*site].node);
        }
    }
    for (size_t node = profile->nodes.count - 1; node > 0; node--)
        weights->of_node[profile->nodes.items[node].parent] += weights->of_node[node];

    weights->of_frame = memory_zeroed(frames->frames.count + 1, sizeof(float));
    for (size_t site = 0; site < profile->sites.count; site++)
        if (weights->charges[site].node)
            weights->of_frame[weights->charges[site].frame] += of_site[site];
    free(of_site);
}

void weights_free(struct weights *weights)
{
    free(weights->of_node);
    free(weights->of_string);
    free(weights->of_frame);
    free(weights->charges);
}

void merged_sites_add(struct merged_sites *sum, const struct selection *selection, uint32_t site)
{
    const struct site_totals *totals = &selection->profile->sites.items[site].totals;

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        tally_add(&sum->totals[metric], selection_tally(selection, site, metric));

    // The histograms are of the whole run, and a snapshot has none.
    for (int i = 0; i < SIZE_BUCKETS && !selection->past; i++)
        sum->sizes[i] += totals->sizes[i];
    for (int i = 0; i < LIFETIME_BUCKETS && !selection->past; i++)
        sum->lifetimes[i] += totals->lifetimes[i];
}

void merged_sites_replay(struct merged_sites *sum, const struct snapshot_change *before,
                         const struct snapshot_change *change)
{
    tally_add(&sum->live, &change->live);
    tally_add(&sum->allocated, &change->allocated);
    if (before) {
        tally_remove(&sum->live, &before->live);
        tally_remove(&sum->allocated, &before->allocated);
    }
}
