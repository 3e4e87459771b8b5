#include <string.h>

#include "daemon/intake/state.h"

enum { STACK_CUTS = SAMPLE_TOO_DEEP | SAMPLE_UNWIND_FAILED };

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

int intake_copy_stack(struct intake *intake, const char *frames, size_t depth, uint64_t *identity)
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

static uint64_t hash_site(const struct site *site)
{
    return hash_pair(site->identity,
                     (uint64_t)site->heap->id << 40 | (uint64_t)site->ownership << 32 | site->tag);
}

static uint32_t find_equal_site(const struct intake *intake, const struct site *key)
{
    table_for_each_match (match, &intake->site_index, hash_site(key)) {
        const struct site *site = &intake->sites.items[match.index];
        if (site->identity == key->identity && site->tag == key->tag &&
            site->ownership == key->ownership && site->heap == key->heap)
            return match.index;
    }
    return PROFILE_NONE;
}

// While a heap has blocks of one thread name only, its own gauge serves that group too.
static void count_thread(struct intake *intake, struct intake_heap *heap, uint32_t group)
{
    if (heap->id != HEAP_UNLISTED && ++heap->thread_count == 1)
        heap->first_thread = group;
    if (heap->thread_count == 2) {
        intake->groups.items[heap->first_thread].gauge = heap->gauge;
        intake->groups.items[heap->first_thread].has_changed = true;
        *array_push(&intake->changed_groups) = heap->first_thread;
    }
}

static uint32_t find_group(struct intake *intake, uint32_t site, bool is_tag, uint64_t key)
{
    struct intake_heap *heap = intake->sites.items[site].heap;
    uint64_t hash = hash_pair(key, heap->id << 1 | is_tag);
    uint32_t index = (uint32_t)intake->groups.count;

    table_for_each_match (match, &intake->group_index, hash) {
        const struct group *group = &intake->groups.items[match.index];
        if (group->key == key && group->is_tag == is_tag &&
            intake->sites.items[group->site].heap == heap)
            return match.index;
    }
    *array_push(&intake->groups) = (struct group){key, site, PROFILE_NONE, is_tag};
    table_add(&intake->group_index, hash, index);
    if (!is_tag)
        count_thread(intake, heap, index);
    return index;
}

static uint32_t push_site(struct intake *intake, const struct site *key, uint64_t thread_hash,
                          const struct update_site *description)
{
    uint32_t index = (uint32_t)intake->sites.count;
    struct site *site = array_push(&intake->sites);

    *site = *key;
    site->thread_group = find_group(intake, index, false, thread_hash);
    site->tag_group = key->tag ? find_group(intake, index, true, key->tag) : PROFILE_NONE;
    *array_push(&intake->update.sites) = *description;
    table_add(&intake->site_index, hash_site(key), index);
    return index;
}

uint32_t intake_derive_site(struct intake *intake, const struct intake *owner, uint32_t model,
                            uint32_t tag, enum ownership ownership)
{
    const struct site *old = &owner->sites.items[model];
    struct site key = {old->identity, tag, .ownership = ownership, .has_stack = old->has_stack,
                       .heap = intake->heaps[old->heap->id]};
    struct update_site added = {
        old->heap->id, tag, model, SITE_OF_PARENT, ownership == SHARED, ownership == BEQUEATHED};
    uint32_t known = find_equal_site(intake, &key);

    if (known != PROFILE_NONE)
        return known;
    if (owner == intake)
        added.source = tag == old->tag ? SITE_TAKEN_UP : SITE_RETAGGED;
    return push_site(intake, &key, owner->groups.items[old->thread_group].key, &added);
}

uint32_t intake_site_in_total(struct intake *intake, uint32_t model)
{
    const struct site *old = &intake->sites.items[model];
    struct site key = {old->identity, old->tag, .ownership = old->ownership,
                       .has_stack = old->has_stack, .heap = intake->total};
    uint32_t index = old->in_total ? old->in_total - 1 : find_equal_site(intake, &key);

    if (index == PROFILE_NONE)
        index = push_site(intake, &key, intake->groups.items[old->thread_group].key,
                          &(struct update_site){key.heap->id, key.tag, model, SITE_IN_TOTAL});
    intake->sites.items[model].in_total = index + 1;
    return index;
}

static uint32_t add_site(struct intake *intake, const struct record_sample *sample,
                         const char *frames)
{
    uint8_t cut = sample->header.flags & SAMPLE_TOO_DEEP ? SAMPLE_TOO_DEEP
                                                         : sample->header.flags & STACK_CUTS;
    struct intake_heap *heap = intake->heaps[sample->heap];
    struct site key = {hash_pair(intake->stream->thread_hash, cut), sample->tag, .heap = heap};

    int depth = intake_copy_stack(intake, frames, sample->depth, &key.identity);
    if (depth < 0)
        return PROFILE_NONE;
    uint32_t known = find_equal_site(intake, &key);
    if (known != PROFILE_NONE) {
        intake->update.stacks.count -= (size_t)depth;
        return known;
    }

    key.has_stack = depth > 0;
    struct update_site added = {heap->id, sample->tag, .cut = cut, .depth = (uint16_t)depth};
    memcpy(added.thread, intake->stream->thread, sizeof added.thread);
    return push_site(intake, &key, intake->stream->thread_hash, &added);
}

uint64_t intake_hash_sample(const struct intake *intake, const struct record_sample *sample,
                            const char *frames)
{
    uint64_t kind = (uint64_t)sample->tag << 40 | (uint64_t)sample->heap << 24 |
                    (uint64_t)sample->depth << 8 | (sample->header.flags & STACK_CUTS);
    return hash_stack(hash_pair(intake->stream->thread_hash, kind), frames, sample->depth);
}

uint32_t intake_find_site(struct intake *intake, const struct record_sample *sample,
                          const char *frames)
{
    uint64_t hash = intake_hash_sample(intake, sample, frames);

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
