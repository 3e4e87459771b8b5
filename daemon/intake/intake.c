#include "daemon/intake/intake.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/memory.h"
#include "daemon/intake/state.h"

struct intake *intake_create(const struct intake_options *options)
{
    struct intake *intake = memory_zeroed(1, sizeof *intake);

    intake->options = *options;
    intake->random = options->seed;
    array_push(&intake->modules)->identity = 1; // generated code
    array_push(&intake->frame_identities);
    intake->stream = intake_stream(intake, 0);
    return intake;
}

void intake_destroy(struct intake *intake)
{
    if (intake->holders-- > 0)
        return;

    for (uint32_t id = 0; id < HEAP_IDS; id++)
        if (!intake_find_heap(intake, id))
            intake->heaps[id] = NULL;
    for (uint32_t id = 0; id < HEAP_IDS; id++)
        free(intake->heaps[id]);
    intake_drop_family(intake);
    array_free(&intake->bequest.log);
    array_free(&intake->groups);
    array_free(&intake->changed_groups);
    table_free(&intake->group_index);
    update_clear(&intake->update);
    array_free(&intake->modules);
    array_free(&intake->frame_identities);
    array_free(&intake->blocks);
    intake_free_streams(intake);
    array_free(&intake->aliases);
    array_free(&intake->sites);
    array_free(&intake->changed_sites);
    table_free(&intake->alias_index);
    table_free(&intake->site_index);
    free(intake->snapshot_name);
    free(intake);
}

static const char *read_record(struct intake *intake, struct record_header header,
                               const char *bytes)
{
    static const struct {
        record_reader *read;
        size_t least_size;
    } readers[] = {
        [RECORD_SAMPLE] = {intake_sample, sizeof(struct record_sample)},
        [RECORD_FREE] = {intake_free, sizeof(struct record_free)},
        [RECORD_TRIM] = {intake_trim, sizeof(struct record_trim)},
        [RECORD_RETAG] = {intake_retag, sizeof(struct record_retag)},
        [RECORD_TAG] = {intake_tag, sizeof(struct record_name)},
        [RECORD_NAMED_FRAME] = {intake_named_frame, sizeof(struct record_name)},
        [RECORD_SNAPSHOT] = {intake_snapshot, sizeof(struct record_snapshot)},
        [RECORD_FINDING] = {intake_finding, sizeof(struct record_finding)},
        [RECORD_HEAP] = {intake_heap, sizeof(struct record_heap)},
        [RECORD_THREAD] = {intake_thread, sizeof(struct record_thread)},
        [RECORD_MODULE] = {intake_module, sizeof(struct record_module)},
        [RECORD_FRAME] = {intake_frame, sizeof(struct record_frame)},
        [RECORD_INHERIT] = {intake_inherit, sizeof(struct record_inherit)},
        [RECORD_ORDER] = {intake_order, sizeof(struct record_order)},
    };

    if (header.type >= COUNT_OF(readers) || !readers[header.type].read)
        return "a record of an unknown type";
    if (header.size < readers[header.type].least_size)
        return "a record that is too short";
    return readers[header.type].read(intake, bytes, header.size);
}

static bool is_for_later(struct record_header header, const char *bytes, uint64_t until)
{
    return header.type == RECORD_ORDER ||
           (until != UINT64_MAX && intake_time_of(bytes, header.size) > until);
}

int intake_read_shard(struct intake *intake, uint32_t shard, const char *bytes, size_t size,
                      size_t starts_before, uint64_t until, size_t *used, struct error *error)
{
    struct stream *stream = intake->stream = intake_stream(intake, shard);
    struct record_header header;
    const char *fault = NULL;
    size_t at = 0;

    intake_notice_forks(intake);
    while (at < starts_before && size - at >= sizeof header && !intake_is_paused(intake) &&
           !fault) {
        if (stream->position >= stream->prefetched)
            stream->prefetched = stream->position + intake_prefetch(intake, bytes + at, size - at);
        memcpy(&header, bytes + at, sizeof header);
        if (header.size > MAX_RECORD_SIZE || header.size % RECORD_ALIGNMENT)
            fault = "a record of an impossible size";
        else if (header.size > size - at || (at > 0 && header.size >= sizeof header &&
                                             is_for_later(header, bytes + at, until)))
            break;
        else if (!(fault = read_record(intake, header, bytes + at))) {
            at += header.size;
            stream->position += header.size;
            intake->position += header.size;
        }
    }

    *used = at;
    return fault ? error_set(error, EPROTO, "it sent %s", fault) : 0;
}

int intake_read(struct intake *intake, const char *bytes, size_t size, size_t starts_before,
                size_t *used, struct error *error)
{
    int result = 0;

    *used = 0;
    for (size_t more = 1; result == 0 && more > 0 && *used < starts_before; *used += more)
        result = intake_read_shard(intake, 0, bytes + *used, size - *used, starts_before - *used,
                                   UINT64_MAX, &more, error);
    return result;
}

void intake_set_clock(struct intake *intake, struct tick_scale clock)
{
    intake->clock = clock;
}

bool intake_is_paused(const struct intake *intake)
{
    return intake->snapshot_name || intake->awaits_inheritance;
}

bool intake_wants_snapshot(const struct intake *intake)
{
    return intake->snapshot_name;
}

char *intake_take_snapshot_name(struct intake *intake)
{
    char *name = intake->snapshot_name;

    intake->snapshot_name = NULL;
    return name;
}

struct update *intake_update(struct intake *intake)
{
    return &intake->update;
}

bool intake_has_changes(const struct intake *intake)
{
    return intake->changed_sites.count || intake->update.notes.count || intake->update.scan;
}

static void copy_totals(struct site_totals *totals, const struct site *site)
{
    *totals = (struct site_totals){site->allocated, site->live, site->peak, site->peak_number};
    for (int i = 0; i < SIZE_BUCKETS; i++)
        totals->sizes[i] = (float)site->sizes[i];
    for (int i = 0; i < LIFETIME_BUCKETS; i++)
        totals->lifetimes[i] = (float)site->lifetimes[i];
}

static uint64_t load(const _Atomic uint64_t *figure)
{
    return atomic_load_explicit(figure, memory_order_relaxed);
}

void intake_read_status(struct intake *intake, const struct ring_status *status)
{
    for (uint32_t id = 0; id < HEAP_IDS; id++) {
        struct profile_heap *figures = intake->heaps[id] ? &intake->heaps[id]->figures : NULL;
        if (figures)
            figures->lost_samples = figures->lost_bytes = figures->lost_frees = figures->capacity =
                0;
    }
    for (uint32_t id = 0; id < HEAP_IDS; id++) {
        struct profile_heap *figures = intake->heaps[id] ? &intake->heaps[id]->figures : NULL;
        if (!figures)
            continue;
        figures->lost_samples += load(&status->losses[id].samples);
        figures->lost_bytes += load(&status->losses[id].bytes);
        figures->lost_frees += figures->lacks_frees ? 0 : load(&status->losses[id].frees);
        figures->capacity += load(&status->capacities[id].bytes);

        uint64_t peak = load(&status->capacities[id].peak);
        peak = peak > figures->capacity ? peak : figures->capacity;
        if (peak > figures->peak_capacity)
            figures->peak_capacity = peak;
    }
    for (uint32_t id = 0; id < HEAP_IDS; id++)
        if (intake->heaps[id] && !intake->heaps[id]->figures.first_capacity)
            intake->heaps[id]->figures.first_capacity = intake->heaps[id]->figures.capacity;
    if (status->lacks_heap_ids)
        update_add_note(&intake->update, true,
                        "it has registered more than %d heaps, and the later ones are missing, or "
                        "their callbacks are",
                        LAST_PROGRAM_HEAP);
}

static void take_groups(struct intake *intake, struct update *update)
{
    array_for_each (index, &intake->changed_groups) {
        struct group *group = &intake->groups.items[*index];
        group->has_changed = false;
        if (group->number == PROFILE_NONE)
            group->number = intake->groups_sent++;
        *array_push(&update->groups) = (struct update_group){
            group->number, group->site, group->is_tag, peak_gauge_read(&group->gauge)};
    }
    intake->changed_groups.count = 0;
}

static void take_heap(const struct intake_heap *heap, struct update *update)
{
    struct update_heap *entry = array_push(&update->heaps);
    struct tally peak = peak_gauge_read(&heap->gauge);
    double variance = heap->gauge.highest.variance;

    *entry = (struct update_heap){.id = heap->id, .figures = heap->figures};
    memcpy(entry->name, heap->name, sizeof entry->name);
    entry->figures.peak_correction = variance > 0 ? peak.excess / variance : 0;
    entry->figures.peak_spread = variance > 0 ? peak.bytes_variance / variance : 1;
}

// It is as coarse as the coarsest of its heaps, and lacks what they lack.
static void finish_total(const struct intake *intake, struct update_heap *entry)
{
    struct profile_heap *total = &entry->figures;

    memcpy(entry->name, PYTHON_TOTAL, sizeof PYTHON_TOTAL);
    total->interval = total->widest_interval = 1;
    for (uint32_t id = 0; id < HEAP_IDS; id++) {
        const struct intake_heap *heap = intake_find_heap(intake, id);
        if (!heap || !heap->total_limit)
            continue;
        total->interval = MAX(total->interval, heap->figures.interval);
        total->widest_interval = MAX(total->widest_interval, heap->figures.widest_interval);
        total->lost_samples += heap->figures.lost_samples;
        total->lost_bytes += heap->figures.lost_bytes;
        total->lost_frees += heap->figures.lost_frees;
    }
}

void intake_take_update(struct intake *intake, struct update *update)
{
    *update = intake->update;
    intake->update = (struct update){0};

    struct update_totals *next = array_extend(&update->totals, intake->changed_sites.count);
    array_for_each (index, &intake->changed_sites) {
        struct site *site = &intake->sites.items[*index];
        site->has_changed = false;
        if (site->heap->id == HEAP_UNLISTED) {
            update->totals.count--;
            continue;
        }
        next->site = *index;
        copy_totals(&next++->totals, site);
    }
    intake->changed_sites.count = 0;
    take_groups(intake, update);

    for (uint32_t id = 0; id < HEAP_IDS; id++) {
        const struct intake_heap *heap = intake_find_heap(intake, id);
        if (heap && heap->figures.interval && id != HEAP_UNLISTED)
            take_heap(heap, update);
        if (heap && heap == intake->total)
            finish_total(intake, &update->heaps.items[update->heaps.count - 1]);
    }
}

struct intake_figures intake_figures(const struct intake *intake)
{
    return (struct intake_figures){
        .samples = intake->samples,
        .position = intake->position,
        .memory = intake->other_memory + intake->sites.count * MEMORY_PER_SITE +
                  intake->blocks.count * sizeof(struct block) +
                  intake->groups.count * sizeof(struct group) +
                  intake->bequest.log.count * sizeof(struct undo),
    };
}

const struct intake_heap *intake_find_heap(const struct intake *intake, uint32_t heap)
{
    return intake->heaps[heap] && intake->heaps[heap]->id == heap ? intake->heaps[heap] : NULL;
}
