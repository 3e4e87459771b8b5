#include "daemon/fleet/shared/fold.h"

#include <endian.h>
#include <math.h>
#include <string.h>

enum { MOST_SAMPLES = 16000 };

struct folder {
    const struct profile *source;
    uint32_t other_name, other_node;

    // It has one process with no pid, and a heap for each name. It owns those, its sites and its
    // notes, and shares the rest with the source.
    struct profile folded;
    uint32_t *heaps;     // for each of the source's, its folded heap plus 1, or 0
    sample_list samples; // of the folded sites
};

// The greater of its shares of what was allocated and of what is in use.
static double share_of(const struct pprof_sample *sample, const struct pprof_sample *total)
{
    return fmax(sample->allocated_bytes / (total->allocated_bytes + 1),
                fabs(sample->inuse_bytes) / (total->inuse_bytes + 1));
}

static int compare_samples(const void *left, const void *right, void *total)
{
    double first = share_of(left, total);
    double second = share_of(right, total);

    return (first < second) - (first > second);
}

// The largest first. In a difference, a fall counts as much as a rise.
static void rank(sample_list *samples)
{
    struct pprof_sample total = {0};

    array_for_each (sample, samples) {
        total.allocated_bytes += sample->allocated_bytes;
        total.inuse_bytes += fabs(sample->inuse_bytes);
    }
    if (samples->count)
        qsort_r(samples->items, samples->count, sizeof total, compare_samples, &total);
}

static void begin(struct folder *folder, struct profile *source)
{
    uint32_t name = profile_string(source, "other");
    uint32_t location = profile_named_location(source, &(struct profile_line){name, name}, 1);
    struct profile *folded = &folder->folded;

    *folder = (struct folder){source, name, profile_node(source, 0, location)};
    folder->heaps = memory_zeroed(source->heaps.count + 1, sizeof *folder->heaps);

    *folded = *source;
    folded->processes = (__typeof__(folded->processes)){0};
    folded->heaps = (__typeof__(folded->heaps)){0};
    folded->sites = (__typeof__(folded->sites)){0};
    folded->notes = (__typeof__(folded->notes)){0};
    folded->site_index = (struct table){0};
    array_push(&folded->processes);
    array_for_each (note, &source->notes)
        if (note->process == PROFILE_NONE)
            *array_push(&folded->notes) = *note;
}

static void end(struct folder *folder)
{
    array_free(&folder->folded.processes);
    array_free(&folder->folded.heaps);
    array_free(&folder->folded.sites);
    array_free(&folder->folded.notes);
    table_free(&folder->folded.site_index);
    free(folder->heaps);
    array_free(&folder->samples);
}

static uint32_t fold_heap(struct folder *folder, uint32_t source_heap)
{
    const struct profile_heap *old = &folder->source->heaps.items[source_heap];
    struct profile *folded = &folder->folded;
    uint32_t index = 0;

    if (folder->heaps[source_heap])
        return folder->heaps[source_heap] - 1;

    while (index < folded->heaps.count && folded->heaps.items[index].name != old->name)
        index++;
    if (index == folded->heaps.count)
        array_push(&folded->heaps)->name = old->name;

    struct profile_heap *heap = &folded->heaps.items[index];
    heap->interval = old->interval > heap->interval ? old->interval : heap->interval;
    heap->lost_samples += old->lost_samples;
    heap->lost_frees += old->lost_frees;
    folder->heaps[source_heap] = index + 1;
    return index;
}

static void fold_labels(struct folder *folder, const struct pprof_content *content,
                        struct fold_limits limits)
{
    sample_list ranked = {0};

    for (size_t i = 0; i < content->sample_count; i++)
        if (!sample_is_empty(&content->samples[i]))
            *array_push(&ranked) = content->samples[i];
    rank(&ranked);

    bool *is_admitted = tag_quota_admit(limits.tags, limits.owner, folder->source, &ranked);
    array_for_each (sample, &ranked) {
        const struct profile_site *old = &folder->source->sites.items[sample->site];
        struct profile_site key = {fold_heap(folder, old->heap), old->node};
        key.tag = !old->tag || is_admitted[old->tag] ? old->tag : folder->other_name;

        uint32_t site = profile_site(&folder->folded, &key);
        if (site == folder->samples.count)
            array_push(&folder->samples)->site = site;
        sample_add(&folder->samples.items[site], sample);
    }
    free(is_admitted);
    array_free(&ranked);
}

// The first `kept` samples, and then the sum of the rest for each heap.
static sample_list fold_tail(struct folder *folder, size_t kept)
{
    struct profile *folded = &folder->folded;
    sample_list samples = {0};

    for (size_t i = 0; i < kept; i++)
        *array_push(&samples) = folder->samples.items[i];
    for (uint32_t heap = 0; heap < folded->heaps.count; heap++)
        array_push(&samples)->site =
            profile_site(folded, &(struct profile_site){heap, folder->other_node});

    for (size_t i = kept; i < folder->samples.count; i++) {
        const struct pprof_sample *sample = &folder->samples.items[i];
        sample_add(&samples.items[kept + folded->sites.items[sample->site].heap], sample);
    }
    return samples;
}

static int write_largest(struct memory_stream *file, struct folder *folder, size_t kept,
                         struct pprof_content content)
{
    sample_list samples = fold_tail(folder, kept);

    content.samples = samples.items;
    content.sample_count = samples.count;
    int result = pprof_write(memory_stream_open(file), &folder->folded, &content);
    memory_stream_close(file);
    array_free(&samples);
    return result;
}

// A gzip stream ends with the size of what it holds.
size_t fold_unpacked_size(const struct memory_stream *file)
{
    uint32_t size;

    memcpy(&size, file->bytes + file->size - sizeof size, sizeof size);
    return le32toh(size);
}

int fold_write(struct memory_stream *file, struct profile *profile,
               const struct pprof_content *content, struct fold_limits limits)
{
    struct folder folder;
    int result;

    begin(&folder, profile);
    fold_labels(&folder, content, limits);
    rank(&folder.samples);

    size_t heaps = folder.folded.heaps.count;
    size_t kept = folder.samples.count;
    if (kept > MOST_SAMPLES)
        kept = heaps < MOST_SAMPLES ? MOST_SAMPLES - heaps : 0;

    // Stacks share frames, so the size falls more slowly than their number. Aim a tenth lower.
    while ((result = write_largest(file, &folder, kept, *content)) == 0 && kept > 0 &&
           fold_unpacked_size(file) > limits.most_bytes) {
        kept = kept * limits.most_bytes / fold_unpacked_size(file) * 9 / 10;
        free(file->bytes);
    }
    end(&folder);
    return result;
}
