#include "daemon/intake/intake.h"

#include <errno.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/intake/state.h"

struct intake *intake_create(const struct intake_options *options)
{
    struct intake *intake = memory_zeroed(1, sizeof *intake);

    intake->options = *options;
    array_push(&intake->modules)->identity = 1; // generated code
    array_push(&intake->frame_identities);
    return intake;
}

void intake_destroy(struct intake *intake)
{
    for (int heap = 0; heap < HEAP_IDS; heap++)
        free(intake->heaps[heap]);
    update_clear(&intake->update);
    array_free(&intake->modules);
    array_free(&intake->frame_identities);
    array_free(&intake->blocks);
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
    };

    if (header.type >= COUNT_OF(readers) || !readers[header.type].read)
        return "a record of an unknown type";
    if (header.size < readers[header.type].least_size)
        return "a record that is too short";
    return readers[header.type].read(intake, bytes, header.size);
}

int intake_read(struct intake *intake, const char *bytes, size_t size, size_t starts_before,
                size_t *used, struct error *error)
{
    struct record_header header;
    const char *fault = NULL;
    size_t fetched = 0;
    size_t at = 0;

    while (at < starts_before && size - at >= sizeof header && !intake_wants_snapshot(intake) &&
           !fault) {
        if (at >= fetched)
            fetched = at + intake_prefetch(intake, bytes + at, size - at);
        memcpy(&header, bytes + at, sizeof header);
        if (header.size > MAX_RECORD_SIZE || header.size % RECORD_ALIGNMENT)
            fault = "a record of an impossible size";
        else if (header.size > size - at)
            break;
        else if (!(fault = read_record(intake, header, bytes + at)))
            at += header.size;
    }

    *used = at;
    return fault ? error_set(error, EPROTO, "it sent %s", fault) : 0;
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

static void copy_totals(struct site_totals *totals, const struct site *site)
{
    *totals = (struct site_totals){site->allocated, site->live, site->peak, site->peak_number};
    for (int i = 0; i < SIZE_BUCKETS; i++)
        totals->sizes[i] = (float)site->sizes[i];
    for (int i = 0; i < LIFETIME_BUCKETS; i++)
        totals->lifetimes[i] = (float)site->lifetimes[i];
}

void intake_take_update(struct intake *intake, struct update *update)
{
    *update = intake->update;
    intake->update = (struct update){0};

    struct update_totals *next = array_extend(&update->totals, intake->changed_sites.count);
    array_for_each (index, &intake->changed_sites) {
        intake->sites.items[*index].has_changed = false;
        next->site = *index;
        copy_totals(&next++->totals, &intake->sites.items[*index]);
    }
    intake->changed_sites.count = 0;

    for (uint32_t id = 0; id < HEAP_IDS; id++) {
        const struct intake_heap *heap = intake->heaps[id];
        if (heap && heap->figures.interval) {
            struct update_heap *entry = array_push(&update->heaps);
            *entry = (struct update_heap){.id = id, .figures = heap->figures};
            memcpy(entry->name, heap->name, sizeof entry->name);
        }
    }
}

struct intake_figures intake_figures(const struct intake *intake)
{
    return (struct intake_figures){
        .samples = intake->samples,
        .memory = intake->other_memory + intake->sites.count * MEMORY_PER_SITE +
                  intake->blocks.count * sizeof(struct block),
    };
}

const struct intake_heap *intake_find_heap(const struct intake *intake, uint32_t heap)
{
    return intake->heaps[heap];
}
