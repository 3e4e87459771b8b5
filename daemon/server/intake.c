#include "daemon/server/intake.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "daemon/base/memory.h"

enum {
    MAX_STACKS = 1 << 26,
    CACHED_WEIGHTS = 1024,
    STACK_CUTS = SAMPLE_TOO_DEEP | SAMPLE_UNWIND_FAILED,
    MOST_OPEN_MODULES = 1024, // in one update

    // Here, in the profile and in its history.
    MEMORY_PER_SITE = 900,
    MEMORY_PER_FRAME = 100,
    MEMORY_PER_ALIAS = 32,
};

struct heap {
    char name[HEAP_NAME_SIZE];
    struct profile_heap figures;
    double live_bytes, peak_bytes, alarm_level;
};

struct site {
    uint64_t identity;
    struct heap *heap;
    bool has_changed;
    uint64_t peak_number;
    struct tally live, allocated, peak;
    double sizes[SIZE_BUCKETS], lifetimes[LIFETIME_BUCKETS];
};

// A stack as the client numbers it. Several may be one site: a library can be loaded twice.
struct alias {
    uint64_t hash;
    uint32_t site;
};

struct block {
    uint64_t size;
    uint64_t birth;
    uint32_t site;
    uint8_t widening;
    bool is_weighted;
    bool is_live;
};

struct module {
    uint64_t identity; // 0 if its frames are left out
    uint64_t bias;
};

struct intake {
    struct intake_options options;
    struct update update;
    uint64_t samples;
    uint64_t alarm;
    uint64_t other_memory; // than that of sites and blocks

    struct heap *heaps[HEAP_IDS];
    ARRAY(struct module) modules;
    ARRAY(uint64_t) frame_identities;
    char thread[THREAD_NAME_SIZE + 1];
    uint64_t thread_hash;

    ARRAY(struct block) blocks; // by slot
    ARRAY(struct alias) aliases;
    ARRAY(struct site) sites;
    ARRAY(uint32_t) changed_sites;
    struct table alias_index, site_index;
};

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
    free(intake);
}

// Programs ask for few sizes, and a weight costs an exponential and several divisions.
static const struct tally *weight_of(const struct block *block, uint64_t heap_interval)
{
    static _Thread_local struct cached_weight {
        uint64_t size, kind;
        struct tally weight;
    } cache[CACHED_WEIGHTS];

    uint64_t interval = heap_interval << block->widening;
    uint64_t kind = interval << 1 | block->is_weighted;
    struct cached_weight *entry =
        &cache[(block->size + block->size / 1021 + kind) % CACHED_WEIGHTS];

    if (entry->size != block->size || entry->kind != kind) {
        entry->size = block->size;
        entry->kind = kind;
        entry->weight = block->is_weighted ? tally_of_weighted_sample(block->size, interval)
                                           : tally_of_sample(block->size, interval);
    }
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
static struct site *open_site(struct intake *intake, uint32_t index)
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

static uint64_t hash_stack(uint64_t hash, const char *frames, size_t depth)
{
    uint64_t words[2];

    for (; depth >= 4; depth -= 4, frames += sizeof words) {
        memcpy(words, frames, sizeof words);
        hash = hash_fold(words[0] ^ 0xe7037ed1a0b428db, words[1] ^ hash);
    }
    for (; depth > 0; depth--, frames += sizeof(uint32_t)) {
        uint32_t frame;
        memcpy(&frame, frames, sizeof frame);
        hash = hash_fold(frame ^ 0xe7037ed1a0b428db, hash);
    }
    return hash_fold(hash, 0x9e3779b97f4a7c15) ^ hash;
}

// Appends the frames that are the program's to the update, and folds their identities into
// `identity`. Returns how many, or -1 if one is unknown.
static int copy_stack(struct intake *intake, const char *frames, size_t depth, uint64_t *identity)
{
    uint32_t *copy = array_extend(&intake->update.stacks, depth);
    int kept = 0;

    memcpy(copy, frames, depth * sizeof *copy);
    intake->update.stacks.count -= depth;
    for (size_t i = 0; i < depth; i++) {
        if (copy[i] == 0 || copy[i] >= intake->frame_identities.count)
            return -1;
        if (intake->frame_identities.items[copy[i]]) {
            *identity = hash_pair(*identity, intake->frame_identities.items[copy[i]]);
            copy[kept++] = copy[i];
        }
    }
    intake->update.stacks.count += (size_t)kept;
    return kept;
}

static uint32_t add_site(struct intake *intake, const struct record_sample *sample,
                         const char *frames)
{
    uint8_t cut = sample->header.flags & SAMPLE_TOO_DEEP ? SAMPLE_TOO_DEEP
                                                         : sample->header.flags & STACK_CUTS;
    uint64_t identity = hash_pair(intake->thread_hash, (uint64_t)sample->heap << 8 | cut);

    int depth = copy_stack(intake, frames, sample->depth, &identity);
    if (depth < 0)
        return PROFILE_NONE;
    table_for_each_match (match, &intake->site_index, identity) {
        if (intake->sites.items[match.index].identity == identity) {
            intake->update.stacks.count -= (size_t)depth;
            return match.index;
        }
    }

    struct update_site *added = array_push(&intake->update.sites);
    *added = (struct update_site){sample->heap, cut, (uint16_t)depth};
    memcpy(added->thread, intake->thread, sizeof added->thread);

    uint32_t index = (uint32_t)intake->sites.count;
    *array_push(&intake->sites) = (struct site){identity, intake->heaps[sample->heap]};
    table_add(&intake->site_index, identity, index);
    return index;
}

static uint32_t find_site(struct intake *intake, const struct record_sample *sample,
                          const char *frames)
{
    uint64_t kind = (uint64_t)sample->heap << 24 | (uint64_t)sample->depth << 8 |
                    (sample->header.flags & STACK_CUTS);
    uint64_t hash = hash_stack(hash_pair(intake->thread_hash, kind), frames, sample->depth);

    table_for_each_match (match, &intake->alias_index, hash)
        if (intake->aliases.items[match.index].hash == hash)
            return intake->aliases.items[match.index].site;

    uint32_t site = add_site(intake, sample, frames);
    intake->other_memory += MEMORY_PER_ALIAS + sample->depth * sizeof(uint32_t);
    if (site != PROFILE_NONE) {
        table_add(&intake->alias_index, hash, (uint32_t)intake->aliases.count);
        *array_push(&intake->aliases) = (struct alias){hash, site};
    }
    return site;
}

static void raise_heap(struct intake *intake, struct heap *heap, double bytes, uint64_t time)
{
    heap->live_bytes += bytes;
    if (heap->live_bytes <= heap->peak_bytes)
        return;

    heap->peak_bytes = heap->live_bytes;
    heap->figures.peak_number++;
    heap->figures.peak_time = intake->options.start_time + time;
    while (heap->alarm_level > 0 && heap->live_bytes > heap->alarm_level) {
        intake->alarm = heap->alarm_level < 0x1p63 ? (uint64_t)heap->alarm_level : INT64_MAX;
        heap->alarm_level *= 2;
    }
}

static bool is_live(const struct intake *intake, uint32_t slot)
{
    return slot < intake->blocks.count && intake->blocks.items[slot].is_live;
}

// Whether a new block may have this slot.
static bool prepare_slot(struct intake *intake, uint32_t slot)
{
    if (slot == intake->blocks.count && slot < MAX_SLOTS)
        array_push(&intake->blocks);
    return slot < intake->blocks.count && !is_live(intake, slot);
}

// Each of these readers returns NULL, or what is wrong with the record.
static const char *read_sample(struct intake *intake, const char *bytes, size_t size)
{
    struct record_sample sample;

    memcpy(&sample, bytes, sizeof sample);
    struct heap *heap = sample.heap < HEAP_IDS ? intake->heaps[sample.heap] : NULL;
    if (!heap || !heap->figures.interval || sample.widening > MAX_WIDENING ||
        sample.depth > MAX_DEPTH || sizeof sample + sample.depth * sizeof(uint32_t) > size)
        return "a sample that makes no sense";
    if (intake->aliases.count == MAX_STACKS)
        return "more than 67 million distinct stacks";

    if (!prepare_slot(intake, sample.slot))
        return "a sample in a slot that is not free";
    uint32_t index = find_site(intake, &sample, bytes + sizeof sample);
    if (index == PROFILE_NONE)
        return "a stack with an unknown frame";

    struct block *block = &intake->blocks.items[sample.slot];
    *block = (struct block){sample.size,
                            sample.time,
                            index,
                            (uint8_t)sample.widening,
                            sample.header.flags & SAMPLE_WEIGHTED,
                            true};
    const struct tally *weight = weight_of(block, heap->figures.interval);
    struct site *site = open_site(intake, index);
    tally_add(&site->live, weight);
    tally_add(&site->allocated, weight);
    site->sizes[size_bucket(sample.size)] += weight->blocks;

    if (heap->figures.interval << sample.widening > heap->figures.widest_interval)
        heap->figures.widest_interval = heap->figures.interval << sample.widening;
    raise_heap(intake, heap, weight->bytes, sample.time);
    intake->samples++;
    return NULL;
}

static const char *read_free(struct intake *intake, const char *bytes, size_t size)
{
    struct record_free record;

    memcpy(&record, bytes, sizeof record);
    if (size != sizeof record || !is_live(intake, record.slot))
        return "the free of a block that is not live";

    struct block *block = &intake->blocks.items[record.slot];
    struct site *site = open_site(intake, block->site);
    const struct tally *weight = weight_of(block, site->heap->figures.interval);
    uint64_t lifetime = record.time > block->birth ? record.time - block->birth : 0;

    block->is_live = false;
    tally_remove(&site->live, weight);
    site->lifetimes[lifetime_bucket(lifetime)] += weight->blocks;
    site->heap->live_bytes -= weight->bytes;
    return NULL;
}

static void count_as_live(struct intake *intake, const struct block *block, bool is_added)
{
    struct site *site = open_site(intake, block->site);
    const struct tally *weight = weight_of(block, site->heap->figures.interval);

    (is_added ? tally_add : tally_remove)(&site->live, weight);
    site->heap->live_bytes += is_added ? weight->bytes : -weight->bytes;
}

static const char *read_trim(struct intake *intake, const char *bytes, size_t size)
{
    struct record_trim record;

    memcpy(&record, bytes, sizeof record);
    if (size != sizeof record || !is_live(intake, record.slot) ||
        (record.second_size && !prepare_slot(intake, record.second_slot)))
        return "a trim of a block that is not live";
    struct block *block = &intake->blocks.items[record.slot];
    if (record.size > block->size || record.second_size > block->size - record.size)
        return "a trim that makes a block larger";

    count_as_live(intake, block, false);
    block->size = record.size;
    count_as_live(intake, block, true);
    if (record.second_size) {
        struct block *second = &intake->blocks.items[record.second_slot];
        *second = *block;
        second->size = record.second_size;
        count_as_live(intake, second, true);
    }
    return NULL;
}

static const char *read_heap(struct intake *intake, const char *bytes, size_t size)
{
    struct record_heap record;

    memcpy(&record, bytes, sizeof record);
    if (size != sizeof record || record.heap >= HEAP_IDS || intake->heaps[record.heap] ||
        record.interval > MAX_INTERVAL || !memchr(record.name, '\0', sizeof record.name))
        return "a heap that makes no sense";

    struct heap *heap = intake->heaps[record.heap] = memory_zeroed(1, sizeof *heap);
    memcpy(heap->name, record.name, sizeof heap->name);
    heap->figures.interval = heap->figures.widest_interval = record.interval;
    heap->alarm_level = (double)intake->options.alarm_level;
    return NULL;
}

static const char *read_thread(struct intake *intake, const char *bytes, size_t size)
{
    if (size != sizeof(struct record_thread))
        return "a thread that makes no sense";

    memcpy(intake->thread, bytes + offsetof(struct record_thread, name), THREAD_NAME_SIZE);
    intake->thread_hash =
        intake->thread[0] ? hash_bytes(intake->thread, strlen(intake->thread)) : 0;
    return NULL;
}

static char *copy_text(const char *bytes, size_t size)
{
    return memcpy(memory_zeroed(size + 1, 1), bytes, size);
}

static const char *read_module(struct intake *intake, const char *bytes, size_t size)
{
    struct record_module record;

    memcpy(&record, bytes, sizeof record);
    if (record.build_id_size > sizeof record.build_id || intake->modules.count == MAX_MODULES)
        return "a module that makes no sense";

    struct update_module *module = array_push(&intake->update.modules);
    *module = (struct update_module){
        .path = copy_text(bytes + sizeof record, size - sizeof record),
        .inode = record.build_id_size ? 0 : record.inode,
        .start = record.start,
        .end = record.end,
        .bias = record.bias,
        .is_executable = record.header.flags & MODULE_EXECUTABLE,
        .is_ours = record.header.flags & MODULE_OURS,
        .files = {-1, -1},
    };
    for (size_t i = 0; i < record.build_id_size; i++)
        snprintf(&module->build_id[2 * i], 3, "%02x", record.build_id[i]);
    intake->other_memory += size;
    if (!module->is_ours && intake->options.open_module &&
        intake->update.modules.count <= MOST_OPEN_MODULES)
        intake->options.open_module(intake->options.context, module,
                                    record.header.flags & MODULE_DELETED);

    // Two modules have one identity just when the profile takes them for one.
    uint64_t identity = hash_pair(hash_bytes(module->path, strlen(module->path)),
                                  hash_bytes(record.build_id, record.build_id_size));
    identity = module->path[0] || record.build_id_size ? hash_pair(identity, module->stamp) : 1;
    *array_push(&intake->modules) = (struct module){module->is_ours ? 0 : identity, record.bias};
    return NULL;
}

static const char *read_frame(struct intake *intake, const char *bytes, size_t size)
{
    struct record_frame record;

    memcpy(&record, bytes, sizeof record);
    if (record.module >= intake->modules.count || intake->frame_identities.count == MAX_FRAMES ||
        size > sizeof record + MAX_SYMBOL_SIZE)
        return "a frame that makes no sense";

    const struct module *module = &intake->modules.items[record.module];
    intake->other_memory += MEMORY_PER_FRAME + size;
    uint64_t address = record.address - module->bias;
    *array_push(&intake->update.frames) = (struct update_frame){
        record.module, address,
        size > sizeof record ? copy_text(bytes + sizeof record, size - sizeof record) : NULL};
    *array_push(&intake->frame_identities) =
        module->identity ? hash_pair(module->identity, address) | 1 : 0;
    return NULL;
}

static const char *read_record(struct intake *intake, struct record_header header,
                               const char *bytes)
{
    static const struct {
        const char *(*read)(struct intake *intake, const char *bytes, size_t size);
        size_t least_size;
    } readers[] = {
        [RECORD_SAMPLE] = {read_sample, sizeof(struct record_sample)},
        [RECORD_FREE] = {read_free, sizeof(struct record_free)},
        [RECORD_TRIM] = {read_trim, sizeof(struct record_trim)},
        [RECORD_HEAP] = {read_heap, sizeof(struct record_heap)},
        [RECORD_THREAD] = {read_thread, sizeof(struct record_thread)},
        [RECORD_MODULE] = {read_module, sizeof(struct record_module)},
        [RECORD_FRAME] = {read_frame, sizeof(struct record_frame)},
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
    size_t at = 0;

    while (at < starts_before && size - at >= sizeof header && !intake->alarm && !fault) {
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

bool intake_has_alarm(const struct intake *intake)
{
    return intake->alarm != 0;
}

uint64_t intake_take_alarm(struct intake *intake)
{
    uint64_t level = intake->alarm;

    intake->alarm = 0;
    return level;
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
        const struct heap *heap = intake->heaps[id];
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

const char *intake_heap_name(const struct intake *intake, uint32_t heap)
{
    return intake->heaps[heap] ? intake->heaps[heap]->name : NULL;
}
