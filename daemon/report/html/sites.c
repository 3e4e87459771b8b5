#include "daemon/report/html/sites.h"

#include <math.h>
#include <string.h>

#include "daemon/analysis/totals/weights.h"
#include "daemon/base/memory.h"
#include "daemon/report/html/document.h"
#include "daemon/report/html/stacks.h"

enum { MOST_FINDINGS = 200 };

struct site_key {
    uint32_t heap; // of the selection
    uint32_t process;
    uint32_t stack, thread, tag; // of the page
};

struct page_site {
    struct site_key key;
    struct tally totals[METRIC_COUNT];
    double sizes[SIZE_BUCKETS], lifetimes[LIFETIME_BUCKETS];
    struct tally live, allocated; // as the history is replayed
    bool has_changed;
};

// What lasts from one attempt to the next.
struct source {
    const struct selection *selection;
    const struct profile *profile;
    struct frames frames;
    struct html_weights weights;
    size_t snapshots; // those before the selection's moment, and that one
    uint32_t small_calls, no_stack;
};

struct attempt {
    FILE *stream;
    struct source *source;
    double least_weight;
    struct html_stacks stacks;
    ARRAY(struct page_site) sites;
    struct table site_index;
    size_t frame_count;      // in the stacks of all the sites
    uint32_t *stack_of_node; // 0 until it is needed
    uint32_t *page_site_of;  // each site of the profile, plus one; 0 if it is not selected
    ARRAY(uint32_t) path;
};

static bool has_room(const struct attempt *attempt, FILE *stream)
{
    return isinf(attempt->least_weight) ||
           html_fits(stream, attempt->sites.count, attempt->frame_count);
}

static const char *role_of(struct source *source, uint32_t frame)
{
    if (frame == source->small_calls || frame == source->no_stack)
        return "label";
    if (frames_function(&source->frames, frame)->is_wrapper)
        return "wrapper";
    if (frames_is_allocator(&source->frames, frame, false))
        return "allocator";
    return frames_kind(&source->frames, frame) == FRAME_RUNTIME ? "runtime" : "";
}

static uint32_t call(struct attempt *attempt, uint32_t caller, uint32_t index)
{
    struct source *source = attempt->source;
    const struct frame *frame = &source->frames.frames.items[index];
    const struct function *function = frames_function(&source->frames, index);
    struct html_frame described = {
        .name = function->name,
        .short_name = function->short_name,
        .role = role_of(source, index),
        .module = profile_text(source->profile, frame->module),
        .file = profile_text(source->profile, frame->file),
        .line = frame->line,
        .is_inlined = frame->is_inlined,
    };

    return html_stacks_call(&attempt->stacks, caller, index, &described);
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
            frames_of_location(&attempt->source->frames, nodes[node].location, &count);
        for (uint32_t i = 0; i < count; i++)
            stack = call(attempt, stack, frames[i]);
        attempt->stack_of_node[node] = stack;
    }
    return stack;
}

static uint32_t pruned_stack(struct attempt *attempt, uint32_t site)
{
    const struct source *source = attempt->source;
    const struct html_charge *charge = &source->weights.charges[site];
    uint32_t node = source->profile->sites.items[site].node;

    if (node == 0)
        return call(attempt, 0, source->no_stack);
    while (node && source->weights.of_node[node] < attempt->least_weight)
        node = source->profile->nodes.items[node].parent;

    // A parent precedes its children, so in this case at most wrappers are lost.
    uint32_t stack = whole_stack(attempt, node);
    if (node >= charge->node)
        return stack;

    stack = call(attempt, stack, source->small_calls);
    bool is_heavy = source->weights.of_frame[charge->frame] >= attempt->least_weight;
    return is_heavy ? call(attempt, stack, charge->frame) : stack;
}

static uint32_t pruned_label(struct attempt *attempt, uint32_t string)
{
    const struct source *source = attempt->source;
    bool is_light = source->weights.of_string[string] < attempt->least_weight;

    if (string == 0)
        return 0;
    return profile_string(attempt->stacks.pool,
                          is_light ? "[others]" : profile_text(source->profile, string));
}

static uint32_t find_site(struct attempt *attempt, const struct site_key *key)
{
    uint64_t hash = hash_bytes(key, sizeof *key);
    table_for_each_match (match, &attempt->site_index, hash)
        if (memcmp(&attempt->sites.items[match.index].key, key, sizeof *key) == 0)
            return match.index;

    uint32_t index = (uint32_t)attempt->sites.count;
    array_push(&attempt->sites)->key = *key;
    table_add(&attempt->site_index, hash, index);
    attempt->frame_count += html_stacks_depth(&attempt->stacks, key->stack);
    return index;
}

static void add_site(struct attempt *attempt, uint32_t heap, uint32_t index)
{
    const struct selection *selection = attempt->source->selection;
    const struct profile_site *site = &selection->profile->sites.items[index];
    struct site_key key = {heap, selection->profile->heaps.items[site->heap].process};

    key.stack = pruned_stack(attempt, index);
    key.thread = pruned_label(attempt, site->thread);
    key.tag = pruned_label(attempt, site->tag);
    attempt->page_site_of[index] = find_site(attempt, &key) + 1;

    struct page_site *sum = &attempt->sites.items[attempt->page_site_of[index] - 1];
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        tally_add(&sum->totals[metric], selection_tally(selection, index, metric));

    // The histograms are of the whole run, and a snapshot has none.
    for (int i = 0; i < SIZE_BUCKETS && !selection->past; i++)
        sum->sizes[i] += site->totals.sizes[i];
    for (int i = 0; i < LIFETIME_BUCKETS && !selection->past; i++)
        sum->lifetimes[i] += site->totals.lifetimes[i];
}

static bool gather_sites(struct attempt *attempt)
{
    const struct selection *selection = attempt->source->selection;

    for (uint32_t heap = 0; heap < selection->heaps.count; heap++) {
        array_for_each (part, &selection->heaps.items[heap].parts) {
            array_for_each (site, &part->sites) {
                add_site(attempt, heap, *site);
                if (!has_room(attempt, NULL))
                    return false;
            }
        }
    }
    return true;
}

static void write_histogram(FILE *stream, const char *name, const double *counts, size_t length)
{
    while (length > 0 && counts[length - 1] == 0)
        length--;

    fprintf(stream, ",\"%s\":[", name);
    for (size_t i = 0; i < length; i++)
        html_amount(stream, html_comma(i), rint(counts[i] * 10) / 10);
    fputc(']', stream);
}

static void write_site(FILE *stream, const struct page_site *site)
{
    const struct site_key *key = &site->key;

    fprintf(stream, "{\"heap\":%u,\"process\":%u,\"stack\":%u,\"thread\":%u,\"tag\":%u", key->heap,
            key->process, key->stack, key->thread, key->tag);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        fprintf(stream, ",\"%s\":[", metric_name(metric));
        if (site->totals[metric].bytes != 0 || site->totals[metric].blocks != 0)
            html_tally(stream, "", &site->totals[metric]);
        fputc(']', stream);
    }
    write_histogram(stream, "sizes", site->sizes, SIZE_BUCKETS);
    write_histogram(stream, "lifetimes", site->lifetimes, LIFETIME_BUCKETS);
    fputc('}', stream);
}

// `past` holds each site's latest change.
static void replay(struct attempt *attempt, const struct profile_snapshot *snapshot,
                   const struct snapshot_change **past)
{
    array_for_each (change, &snapshot->changes) {
        if (!attempt->page_site_of[change->site])
            continue;

        struct page_site *site = &attempt->sites.items[attempt->page_site_of[change->site] - 1];
        tally_add(&site->live, &change->live);
        tally_add(&site->allocated, &change->allocated);
        if (past[change->site]) {
            tally_remove(&site->live, &past[change->site]->live);
            tally_remove(&site->allocated, &past[change->site]->allocated);
        }
        past[change->site] = change;
        site->has_changed = true;
    }
}

static void write_moment(struct attempt *attempt, const struct profile_snapshot *snapshot)
{
    FILE *stream = attempt->stream;
    size_t written = 0;

    html_time(stream, "{\"time\":", snapshot->time);
    html_string(stream, ",\"name\":", profile_text(attempt->source->profile, snapshot->name));

    fputs(",\"rss\":[", stream);
    array_for_each (rss, &snapshot->rss) {
        html_amount(stream, html_comma(rss != snapshot->rss.items), rss->process);
        html_amount(stream, ",", (double)rss->bytes);
    }

    fputs("],\"changes\":[", stream);
    array_for_each (site, &attempt->sites) {
        if (!site->has_changed)
            continue;
        fprintf(stream, "%s%td", html_comma(written++), site - attempt->sites.items);
        html_tally(stream, ",", &site->live);
        html_tally(stream, ",", &site->allocated);
        site->has_changed = false;
    }
    fputs("]}", stream);
}

static void write_history(struct attempt *attempt)
{
    const struct source *source = attempt->source;
    const struct profile_snapshot *snapshots = source->profile->snapshots.items;
    const struct snapshot_change **past =
        memory_zeroed(source->profile->sites.count + 1, sizeof(struct snapshot_change *));

    fputs(",\n\"moments\":[", attempt->stream);
    write_moment(attempt, &(struct profile_snapshot){0});
    for (size_t i = 0; i < source->snapshots && has_room(attempt, attempt->stream); i++) {
        fputs(",\n", attempt->stream);
        replay(attempt, &snapshots[i], past);
        write_moment(attempt, &snapshots[i]);
    }
    if (!source->selection->past) {
        fputs(",\n", attempt->stream);
        write_moment(attempt, &(struct profile_snapshot){.time = source->selection->time});
    }
    fputc(']', attempt->stream);
    free((void *)past);
}

static uint32_t place_of_heap(const struct selection *selection, uint32_t index)
{
    for (uint32_t heap = 0; heap < selection->heaps.count; heap++)
        array_for_each (part, &selection->heaps.items[heap].parts)
            if (part->heap == &selection->profile->heaps.items[index])
                return heap;
    return PROFILE_NONE;
}

static void write_findings(struct attempt *attempt)
{
    const struct selection *selection = attempt->source->selection;
    const struct profile *profile = selection->profile;
    FILE *stream = attempt->stream;
    size_t count = 0;

    fputs(",\n\"findings\":[", stream);
    array_for_each (finding, &profile->findings) {
        uint32_t heap = place_of_heap(selection, finding->heap);
        if (heap == PROFILE_NONE || count++ >= MOST_FINDINGS)
            continue;

        fprintf(stream, "%s{\"heap\":%u,\"process\":%u", html_comma(count - 1), heap,
                profile->heaps.items[finding->heap].process);
        fprintf(stream, ",\"stack\":%u", whole_stack(attempt, finding->node));
        fprintf(stream, ",\"otherStack\":%u", whole_stack(attempt, finding->other_node));
        html_time(stream, ",\"time\":", finding->time);
        html_string(stream, ",\"text\":", profile_text(profile, finding->text));
        fputc('}', stream);
    }
    fprintf(stream, "],\"findingCount\":%zu", count);
}

static bool write_members(struct attempt *attempt)
{
    FILE *stream = attempt->stream;

    if (!gather_sites(attempt))
        return false;

    fputs(",\n\"sites\":[", stream);
    array_for_each (site, &attempt->sites) {
        fputs(html_comma(site != attempt->sites.items), stream);
        write_site(stream, site);
    }
    fputc(']', stream);
    write_history(attempt);
    write_findings(attempt);
    html_stacks_write(&attempt->stacks, stream);
    return has_room(attempt, stream);
}

static bool try_weight(FILE *stream, void *context, double least_weight)
{
    struct source *source = context;
    struct attempt attempt = {
        .stream = stream,
        .source = source,
        .least_weight = least_weight,
        .stack_of_node = memory_zeroed(source->profile->nodes.count, sizeof(uint32_t)),
        .page_site_of = memory_zeroed(source->profile->sites.count + 1, sizeof(uint32_t)),
    };

    html_stacks_init(&attempt.stacks);
    bool fits = write_members(&attempt);

    html_stacks_free(&attempt.stacks);
    array_free(&attempt.sites);
    array_free(&attempt.path);
    table_free(&attempt.site_index);
    free(attempt.stack_of_node);
    free(attempt.page_site_of);
    return fits;
}

int html_sites_write(FILE *stream, const struct selection *selection)
{
    struct source source = {.selection = selection, .profile = selection->profile};

    source.snapshots =
        selection->past ? selection->query->snapshot + 1 : source.profile->snapshots.count;
    frames_init(&source.frames, source.profile, &selection->query->wrappers);
    source.small_calls = frames_label(&source.frames, HTML_SMALL_CALLS);
    source.no_stack = frames_label(&source.frames, "[no stack]");
    html_weights_make(&source.weights, selection, &source.frames, source.snapshots);

    int result = html_write_fitting(stream, try_weight, &source);
    html_weights_free(&source.weights);
    frames_free(&source.frames);
    return result;
}
