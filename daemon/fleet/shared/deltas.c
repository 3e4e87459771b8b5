// Besides an entry for each site there is one for each family: the sites that differ only by tag.
// A change of tag moves an allocation within its family, so a family's total never falls.

#include "daemon/fleet/shared/deltas.h"

#include <math.h>
#include <string.h>

#include "daemon/base/memory.h"

struct keys {
    uint64_t site, family;
};

void samples_gather(sample_list *samples, const struct profile *profile, const bool *is_picked,
                    bool with_shared)
{
    for (uint32_t i = 0; i < profile->sites.count; i++) {
        const struct profile_site *site = &profile->sites.items[i];
        const struct site_totals *totals = site->totals;
        uint32_t process = profile->heaps.items[site->heap].process;
        bool is_running = profile->processes.items[process].ending == PROCESS_RUNNING;
        bool is_in_use = is_running && (with_shared || !site->is_shared);

        if (is_picked
                ? is_picked[site->heap]
                : !heap_is_total(profile_text(profile, profile->heaps.items[site->heap].name)))
            *array_push(samples) = (struct pprof_sample){
                i, totals->allocated.bytes, totals->allocated.blocks,
                is_in_use ? totals->live.bytes : 0, is_in_use ? totals->live.blocks : 0};
    }
}

static uint64_t hash_location(const struct profile *profile, const uint64_t *texts,
                              const struct profile_location *location)
{
    const struct profile_module *module = &profile->modules.items[location->module];
    uint64_t hash =
        hash_pair(hash_pair(texts[module->path], texts[module->build_id]), location->address);

    for (uint32_t i = 0; i < location->line_count && !location->address; i++) {
        const struct profile_line *line = &profile->lines.items[location->first_line + i];
        hash = hash_pair(hash_pair(hash, texts[line->function]), texts[line->file] + line->line);
    }
    return hash;
}

// Returns those of each sample, which the caller frees.
static struct keys *make_keys(const struct profile *profile, const sample_list *samples)
{
    uint64_t *texts = memory_zeroed(profile->strings.count, sizeof *texts);
    uint64_t *stacks = memory_zeroed(profile->nodes.count, sizeof *stacks);
    struct keys *keys = memory_zeroed(samples->count + 1, sizeof *keys);

    for (uint32_t i = 0; i < profile->strings.count; i++)
        texts[i] = hash_bytes(profile_text(profile, i), strlen(profile_text(profile, i)));
    for (size_t i = 1; i < profile->nodes.count; i++) {
        const struct profile_node *node = &profile->nodes.items[i];
        stacks[i] =
            hash_pair(stacks[node->parent],
                      hash_location(profile, texts, &profile->locations.items[node->location]));
    }

    for (size_t i = 0; i < samples->count; i++) {
        const struct profile_site *site = &profile->sites.items[samples->items[i].site];
        const struct profile_heap *heap = &profile->heaps.items[site->heap];
        const struct profile_process *process = &profile->processes.items[heap->process];
        uint64_t owner = hash_pair(profile->start_time + process->start_time, process->pid);
        uint64_t place = hash_pair(texts[heap->name], texts[site->thread]);

        keys[i].family = hash_pair(hash_pair(owner, place), stacks[site->node]);
        keys[i].site = hash_pair(keys[i].family, texts[site->tag]);
    }
    free(stacks);
    free(texts);
    return keys;
}

static struct pprof_sample *find(const struct delta_base *base, uint64_t key)
{
    table_for_each_match (match, &base->index, key)
        if (base->entries.items[match.index].key == key)
            return &base->entries.items[match.index].figures;
    return NULL;
}

static void add_entry(struct delta_base *base, uint64_t key, const struct pprof_sample *sample)
{
    struct pprof_sample *known = find(base, key);

    if (known) {
        sample_add(known, sample);
    } else {
        table_add(&base->index, key, (uint32_t)base->entries.count);
        *array_push(&base->entries) = (struct delta_base_entry){key, *sample};
    }
}

// Takes from both all the allocations that they have in common, and returns the change.
static struct pprof_sample cancel_common(struct pprof_sample *sample, struct pprof_sample *entry)
{
    struct pprof_sample change = {
        .allocated_bytes = -fmin(sample->allocated_bytes, entry->allocated_bytes),
        .allocated_blocks = -fmin(sample->allocated_blocks, entry->allocated_blocks),
    };

    sample_add(sample, &change);
    sample_add(entry, &change);
    return change;
}

static void subtract(struct delta_base *base, const struct keys *keys, sample_list *samples,
                     bool subtracts_inuse)
{
    for (size_t i = 0; i < samples->count; i++) {
        struct pprof_sample *sample = &samples->items[i];
        struct pprof_sample *entry = find(base, keys[i].site);
        if (!entry)
            continue;

        struct pprof_sample change = cancel_common(sample, entry);
        sample_add(find(base, keys[i].family), &change);
        if (subtracts_inuse) {
            sample->inuse_bytes -= entry->inuse_bytes;
            sample->inuse_blocks -= entry->inuse_blocks;
            entry->inuse_bytes = entry->inuse_blocks = 0;
        }
    }

    // What a family has left was counted under another tag.
    for (size_t i = 0; i < samples->count; i++) {
        struct pprof_sample *family = find(base, keys[i].family);
        if (family)
            cancel_common(&samples->items[i], family);
    }
}

void delta_base_advance(struct delta_base *base, const struct profile *profile,
                        sample_list *samples, bool subtracts_inuse)
{
    struct keys *keys = make_keys(profile, samples);
    struct delta_base next = {0};

    for (size_t i = 0; i < samples->count; i++) {
        add_entry(&next, keys[i].site, &samples->items[i]);
        add_entry(&next, keys[i].family, &samples->items[i]);
    }
    subtract(base, keys, samples, subtracts_inuse);
    delta_base_free(base);
    *base = next;
    free(keys);
}

void delta_base_free(struct delta_base *base)
{
    array_free(&base->entries);
    table_free(&base->index);
}
