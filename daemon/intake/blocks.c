#include <math.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/intake/state.h"

enum { MAX_STACKS = 1 << 26, CACHED_WEIGHTS = 1024 };

static __attribute__((noinline)) const struct weight *weight_as_given(const struct block *block,
                                                                      uint64_t interval)
{
    static _Thread_local struct weight weight;
    struct tally tally = tally_of_sized_sample(block->weight, block->size, interval);

    weight = weight_of_weighted_sample(&tally, interval);
    return &weight;
}

static __attribute__((noinline)) struct weight work_out_weight(const struct block *block,
                                                               uint64_t interval)
{
    if (!block->is_weighted)
        return weight_of_sample(block->size, interval);

    struct tally tally = tally_of_weighted_sample(block->size, interval);
    return weight_of_weighted_sample(&tally, interval);
}

// Programs ask for few sizes, and a weight costs exponentials and several divisions.
static inline const struct weight *weight_of(const struct block *block,
                                             const struct intake_heap *heap)
{
    static _Thread_local struct cached_weight {
        uint64_t size, kind;
        struct weight weight;
    } cache[CACHED_WEIGHTS];

    if (block->weight)
        return weight_as_given(block, heap->figures.interval);

    uint64_t interval = heap->figures.interval << block->widening;
    uint64_t kind = interval << 1 | block->is_weighted;
    struct cached_weight *entry =
        &cache[(block->size + block->size / 1021 + kind) % CACHED_WEIGHTS];

    if (entry->size != block->size || entry->kind != kind)
        *entry = (struct cached_weight){block->size, kind, work_out_weight(block, interval)};
    return &entry->weight;
}

static int size_bucket(uint64_t size)
{
    int bucket = size <= 16 ? 0 : (64 - __builtin_clzll(size - 1) - 3) / 2;
    return bucket < SIZE_BUCKETS ? bucket : SIZE_BUCKETS - 1;
}

static int lifetime_bucket(uint64_t nanoseconds)
{
    int bucket = 0;

    for (uint64_t bound = 10000; nanoseconds >= bound && bucket < LIFETIME_BUCKETS - 1; bound *= 10)
        bucket++;
    return bucket;
}

// Call it before a site's totals change. If the heap has peaked since they last did, what is live
// now is the site's share of that peak. So a new peak itself costs nothing per site.
static inline struct site *open_site(struct intake *intake, uint32_t index)
{
    struct site *site = &intake->sites.items[index];

    if (site->peak_number != site->heap->figures.peak_number) {
        site->peak_number = site->heap->figures.peak_number;
        site->peak = site->live;
    }
    if (!site->has_changed) {
        site->has_changed = true;
        *array_push(&intake->changed_sites) = index;
    }
    return site;
}

// "above-1.50GiB": a name that can follow the @ of a file name with no quotes.
static char *threshold_name(double threshold)
{
    struct units_text size = units_bytes(fmin(threshold, 0x1p63));
    const char *unit = strchr(size.text, ' ') + 1;
    return memory_format("above-%g%s", strtod(size.text, NULL), unit);
}

static __attribute__((noinline)) void note_new_peak(struct intake *intake, struct intake_heap *heap,
                                                    uint64_t time)
{
    heap->figures.peak_number++;
    heap->figures.peak_time = intake->options.start_time + time;
    while (heap->snapshot_threshold > 0 && heap->gauge.live.bytes > heap->snapshot_threshold) {
        free(intake->snapshot_name);
        intake->snapshot_name = threshold_name(heap->snapshot_threshold);
        heap->snapshot_threshold *= 2;
    }
}

static void add_to_group(struct intake *intake, uint32_t index, const struct weight *weight,
                         uint8_t folds)
{
    struct group *group = &intake->groups.items[index];

    if (peak_gauge_add(&group->gauge, weight, folds) != PEAK_SAME && !group->has_changed) {
        group->has_changed = true;
        *array_push(&intake->changed_groups) = index;
    }
}

static inline struct site *add_live(struct intake *intake, const struct block *block,
                                    const struct weight *weight, uint64_t time)
{
    struct site *site = open_site(intake, block->site);
    struct intake_heap *heap = site->heap;

    if (heap->figures.lacks_frees)
        return site;
    tally_add(&site->live, &weight->tally);
    if (site->ownership == SHARED)
        heap->shared_bytes += weight->tally.bytes;
    if (peak_gauge_add(&heap->gauge, weight, block->folds) == PEAK_RAISED)
        note_new_peak(intake, heap, time);
    if (heap->thread_count > 1)
        add_to_group(intake, site->thread_group, weight, block->folds);
    if (site->tag_group != PROFILE_NONE)
        add_to_group(intake, site->tag_group, weight, block->folds);
    return site;
}

static inline struct site *remove_live(struct intake *intake, const struct block *block,
                                       const struct weight *weight)
{
    struct site *site = open_site(intake, block->site);
    struct intake_heap *heap = site->heap;

    if (heap->figures.lacks_frees)
        return site;
    tally_remove(&site->live, &weight->tally);
    if (site->ownership == SHARED)
        heap->shared_bytes -= weight->tally.bytes;
    peak_gauge_remove(&heap->gauge, weight, block->folds);
    if (heap->thread_count > 1)
        peak_gauge_remove(&intake->groups.items[site->thread_group].gauge, weight, block->folds);
    if (site->tag_group != PROFILE_NONE)
        peak_gauge_remove(&intake->groups.items[site->tag_group].gauge, weight, block->folds);
    return site;
}

static const struct weight *weight_of_known(const struct intake *intake, const struct block *block)
{
    return weight_of(block, intake->sites.items[block->site].heap);
}

const struct tally *intake_tally_of(const struct intake *intake, const struct block *block)
{
    return &weight_of_known(intake, block)->tally;
}

// The same block, at its site in Python's total.
static struct block in_total(struct intake *intake, const struct block *block)
{
    struct block twin = *block;

    twin.site = intake_site_in_total(intake, block->site);
    return twin;
}

// A child may have got the flag from a parent that had a total only after the fork.
static bool counts_in_total(const struct intake *intake, const struct block *block)
{
    return block->is_in_total && intake->total;
}

void intake_count_block(struct intake *intake, const struct block *block, uint64_t time)
{
    const struct weight *weight = weight_of_known(intake, block);

    add_live(intake, block, weight, time);
    if (counts_in_total(intake, block))
        add_live(intake, (struct block[]){in_total(intake, block)}, weight, time);
}

static void uncount_block(struct intake *intake, const struct block *block)
{
    const struct weight *weight = weight_of_known(intake, block);

    remove_live(intake, block, weight);
    if (counts_in_total(intake, block))
        remove_live(intake, (struct block[]){in_total(intake, block)}, weight);
}

void intake_move_block(struct intake *intake, struct block *block, uint32_t site)
{
    uncount_block(intake, block);
    block->site = site;
    intake_count_block(intake, block, block->birth);
}

static void add_history(struct site *sum, const struct site *site)
{
    tally_add(&sum->allocated, &site->allocated);
    for (int i = 0; i < SIZE_BUCKETS; i++)
        sum->sizes[i] += site->sizes[i];
    for (int i = 0; i < LIFETIME_BUCKETS; i++)
        sum->lifetimes[i] += site->lifetimes[i];
}

void intake_fill_total(struct intake *intake)
{
    for (uint32_t index = 0, count = (uint32_t)intake->sites.count; index < count; index++) {
        if (intake->sites.items[index].heap->total_limit != UINT64_MAX)
            continue;
        struct site *sum = open_site(intake, intake_site_in_total(intake, index));
        add_history(sum, &intake->sites.items[index]);
    }
    array_for_each (block, &intake->blocks) {
        if (!block->is_live)
            continue;
        block->is_in_total = intake->sites.items[block->site].heap->total_limit == UINT64_MAX;
        if (block->is_in_total)
            add_live(intake, (struct block[]){in_total(intake, block)},
                     weight_of_known(intake, block), intake->last_birth);
    }
}

static inline void count_birth(struct intake *intake, const struct block *block,
                               const struct weight *weight, uint64_t time)
{
    struct site *site = add_live(intake, block, weight, time);

    tally_add(&site->allocated, &weight->tally);
    site->sizes[size_bucket(block->size)] += weight->tally.blocks;
}

static inline void count_death(struct intake *intake, const struct block *block,
                               const struct weight *weight, uint64_t time)
{
    struct site *site = remove_live(intake, block, weight);
    uint64_t lifetime = time > block->birth ? time - block->birth : 0;

    if (site->ownership == OWN && !site->heap->figures.lacks_frees)
        site->lifetimes[lifetime_bucket(lifetime)] += weight->tally.blocks;
}

static __attribute__((noinline)) void count_in_total(struct intake *intake,
                                                     const struct block *block,
                                                     const struct weight *weight, uint64_t time,
                                                     bool is_birth)
{
    struct block twin = in_total(intake, block);

    (is_birth ? count_birth : count_death)(intake, &twin, weight, time);
}

static bool is_live(const struct intake *intake, uint32_t slot)
{
    return slot < intake->blocks.count && intake->blocks.items[slot].is_live;
}

// Call it before a slot changes.
static inline struct block *open_slot(struct intake *intake, uint32_t slot)
{
    if (intake->bequest.unsettled)
        intake_log_change(intake, slot);
    return &intake->blocks.items[slot];
}

// An heir may have blocks that were not passed on to us.
static const char *unless_heir(const struct intake *intake, const char *fault)
{
    return intake->claim.parent ? NULL : fault;
}

// Returns the place for a new block in this slot, or NO_PLACE if it may not have the slot.
static uint32_t prepare_slot(struct intake *intake, uint32_t slot)
{
    uint32_t place = slot < intake->stream->slots_seen ? intake_place_of(intake, slot) : NO_PLACE;

    if (place == NO_PLACE)
        place = intake_make_place(intake, slot);
    return is_live(intake, place) ? NO_PLACE : place;
}

__attribute__((flatten)) const char *intake_sample(struct intake *intake, const char *bytes,
                                                   size_t size)
{
    struct record_sample sample;

    memcpy(&sample, bytes, sizeof sample);
    size_t frames_end = sizeof sample + sample.depth * sizeof(uint32_t);
    bool is_sized = sample.header.flags & SAMPLE_SIZED;
    struct intake_heap *heap = sample.heap < HEAP_IDS ? intake->heaps[sample.heap] : NULL;
    if (!heap || !heap->figures.interval || sample.widening > MAX_WIDENING ||
        sample.tag > intake->tag_count || frames_end + (is_sized ? sizeof(uint64_t) : 0) > size ||
        !intake_take_stack(&intake->stream->last, &sample, bytes, size))
        return "a sample that makes no sense";
    if (intake->aliases.count == MAX_STACKS)
        return "more than 67 million distinct stacks";

    sample.time = intake_time(intake, sample.time);
    sample.slot = prepare_slot(intake, sample.slot);
    if (sample.slot == NO_PLACE)
        return "a sample in a slot that is not free";
    uint32_t index = intake_find_site(intake, &sample, last_stack_frames(&intake->stream->last));
    if (index == PROFILE_NONE)
        return "a stack with an unknown frame";

    intake->last_birth = sample.time > intake->last_birth ? sample.time : intake->last_birth + 1;
    struct block block = {.size = sample.size,
                          .birth = intake->last_birth,
                          .site = index,
                          .widening = (uint8_t)sample.widening,
                          .is_weighted = sample.header.flags & SAMPLE_WEIGHTED,
                          .is_live = true};
    if (sample.header.flags & SAMPLE_ADDRESSED)
        memcpy(&block.address, bytes + size - sizeof block.address, sizeof block.address);
    if (is_sized) {
        block.weight = sample.size;
        memcpy(&block.size, bytes + frames_end, sizeof block.size);
    }
    const struct weight *weight = weight_of(&block, heap);
    intake->random += 0xa0761d6478bd642f;
    block.folds =
        weight_draw_folds(weight, hash_fold(intake->random, intake->random ^ 0xe7037ed1a0b428db));
    block.is_in_total = block.size < heap->total_limit;
    struct block *kept = open_slot(intake, sample.slot);
    *kept = block;

    count_birth(intake, &block, weight, sample.time);
    if (block.is_in_total)
        count_in_total(intake, kept, weight, sample.time, true);
    if (heap->figures.interval << sample.widening > heap->figures.widest_interval)
        heap->figures.widest_interval = heap->figures.interval << sample.widening;
    heap->allocated_bytes += weight->tally.bytes;
    intake->samples += heap->id != HEAP_UNLISTED;
    return NULL;
}

__attribute__((flatten)) const char *intake_free(struct intake *intake, const char *bytes,
                                                 size_t size)
{
    struct record_free record;

    memcpy(&record, bytes, sizeof record);
    record.slot = intake_place_of(intake, record.slot);
    record.time = intake_time(intake, record.time);
    if (size != sizeof record || !is_live(intake, record.slot))
        return unless_heir(intake, "the free of a block that is not live");

    struct block *block = open_slot(intake, record.slot);
    if (block->is_lent)
        intake_hand_over(intake, record.slot);

    const struct weight *weight = weight_of_known(intake, block);
    count_death(intake, block, weight, record.time);
    if (counts_in_total(intake, block))
        count_in_total(intake, block, weight, record.time, false);
    block->is_live = false;
    return NULL;
}

const char *intake_trim(struct intake *intake, const char *bytes, size_t size)
{
    struct record_located_trim located = {0};

    memcpy(&located, bytes, size < sizeof located ? size : sizeof located);
    struct record_trim record = located.trim;
    record.slot = intake_place_of(intake, record.slot);
    if (record.second_size)
        record.second_slot = prepare_slot(intake, record.second_slot);
    if (size > sizeof located || (record.second_size && record.second_slot == NO_PLACE))
        return "a trim that makes no sense";
    if (!is_live(intake, record.slot))
        return unless_heir(intake, "a trim of a block that is not live");
    struct block *block = open_slot(intake, record.slot);
    if (record.size > block->size || record.second_size > block->size - record.size)
        return "a trim that makes a block larger";

    // A block is charged as a whole. If most of it is gone here, another holder takes it up.
    if (block->is_lent && record.size + record.second_size < block->size / 2) {
        intake_hand_over(intake, record.slot);
        block->is_lent = false;
    }
    uncount_block(intake, block);
    block->size = record.size;
    block->address = located.address;
    intake_count_block(intake, block, intake->last_birth);
    if (record.second_size) {
        struct block *second = open_slot(intake, record.second_slot);
        *second = *block;
        second->size = record.second_size;
        second->address = located.second_address;
        intake_count_block(intake, second, intake->last_birth);
    }
    return NULL;
}

static void move_allocation(struct intake *intake, const struct block *block,
                            const struct tally *tally, uint32_t index)
{
    struct site *from = open_site(intake, block->site);
    struct site *to = open_site(intake, index);

    tally_remove(&from->allocated, tally);
    from->sizes[size_bucket(block->size)] -= tally->blocks;
    tally_add(&to->allocated, tally);
    to->sizes[size_bucket(block->size)] += tally->blocks;
}

// The block counts as allocated under its new tag.
const char *intake_retag(struct intake *intake, const char *bytes, size_t size)
{
    struct record_retag record;

    memcpy(&record, bytes, sizeof record);
    record.slot = intake_place_of(intake, record.slot);
    if (size != sizeof record || record.tag > intake->tag_count ||
        intake->sites.count == MAX_STACKS)
        return "a change of tag that makes no sense";
    if (!is_live(intake, record.slot))
        return unless_heir(intake, "a change of tag that makes no sense");

    struct block *block = open_slot(intake, record.slot);
    enum ownership ownership = intake->sites.items[block->site].ownership;
    uint32_t index = intake_derive_site(intake, intake, block->site, record.tag, ownership);
    const struct tally *tally = intake_tally_of(intake, block);
    if (ownership == OWN)
        move_allocation(intake, block, tally, index);
    if (ownership == OWN && counts_in_total(intake, block)) {
        struct block twin = in_total(intake, block);
        move_allocation(intake, &twin, tally, intake_site_in_total(intake, index));
    }
    intake_move_block(intake, block, index);
    return NULL;
}
