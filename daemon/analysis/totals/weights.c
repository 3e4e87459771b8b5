#include "daemon/analysis/totals/weights.h"

#include <math.h>

#include "daemon/base/memory.h"

static double share_of(const struct tally *part, const struct tally *whole)
{
    double share = fmax(whole->bytes > 0 ? fabs(part->bytes) / whole->bytes : 0,
                        whole->blocks > 0 ? fabs(part->blocks) / whole->blocks : 0);
    return fmin(share, 1);
}

// Each site's greatest share of its heap's peak in the snapshots.
static float *weigh_history(const struct selection *selection, size_t snapshots)
{
    const struct profile *profile = selection->profile;
    struct tally *peaks = memory_zeroed(profile->heaps.count + 1, sizeof *peaks);
    float *weights = memory_zeroed(profile->sites.count + 1, sizeof *weights);

    array_for_each (heap, &selection->heaps)
        array_for_each (part, &heap->parts)
            peaks[part->heap - profile->heaps.items] = heap->totals[METRIC_PEAK];

    for (size_t i = 0; i < snapshots; i++) {
        array_for_each (change, &profile->snapshots.items[i].changes) {
            const struct tally *peak = &peaks[profile->sites.items[change->site].heap];
            weights[change->site] =
                fmaxf(weights[change->site], (float)share_of(&change->live, peak));
        }
    }
    free(peaks);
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
static struct html_charge find_charge(struct frames *frames, uint32_t node)
{
    const struct profile_node *nodes = frames->profile->nodes.items;
    struct html_charge charge = {0};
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
                charge = (struct html_charge){node, list[count]};
                is_settled = !frames_is_allocator(frames, list[count], folds_runtime);
            }
        }
    }
    return charge;
}

static void weigh_part(struct html_weights *weights, const struct selection *selection,
                       const struct selected_heap *heap, const struct heap_part *part,
                       float *of_site)
{
    array_for_each (index, &part->sites) {
        const struct profile_site *site = &selection->profile->sites.items[*index];

        for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
            const struct tally *tally = selection_tally(selection, *index, metric);
            of_site[*index] = fmaxf(of_site[*index], (float)share_of(tally, &heap->totals[metric]));
        }
        weights->of_node[site->node] += of_site[*index];
        weights->of_string[site->thread] += of_site[*index];
        weights->of_string[site->tag] += of_site[*index];
    }
}

void html_weights_make(struct html_weights *weights, const struct selection *selection,
                       struct frames *frames, size_t snapshots)
{
    const struct profile *profile = selection->profile;
    float *of_site = weigh_history(selection, snapshots);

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

void html_weights_free(struct html_weights *weights)
{
    free(weights->of_node);
    free(weights->of_string);
    free(weights->of_frame);
    free(weights->charges);
}
