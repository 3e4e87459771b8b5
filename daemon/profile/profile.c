#include "daemon/profile/profile.h"

#include <string.h>

#include "daemon/base/memory.h"

struct profile *profile_create(void)
{
    struct profile *profile = memory_zeroed(1, sizeof *profile);

    profile_string(profile, "");
    profile_module(profile, &(struct profile_module){0});
    array_push(&profile->nodes);
    return profile;
}

void profile_destroy(struct profile *profile)
{
    if (!profile)
        return;

    array_for_each (string, &profile->strings)
        free(*string);
    array_for_each (snapshot, &profile->snapshots) {
        array_free(&snapshot->changes);
        array_free(&snapshot->rss);
    }
    array_for_each (account, &profile->accounts)
        array_free(&account->rows);
    array_for_each (scan, &profile->scans)
        array_free(&scan->rows);

    array_for_each (site, &profile->sites)
        totals_store_let_go(&profile->totals_store, site->totals);
    totals_store_free(&profile->totals_store);

    array_free(&profile->scans);
    array_free(&profile->accounts);
    array_free(&profile->strings);
    array_free(&profile->modules);
    array_free(&profile->lines);
    array_free(&profile->locations);
    array_free(&profile->nodes);
    array_free(&profile->processes);
    array_free(&profile->heaps);
    array_free(&profile->sites);
    array_free(&profile->groups);
    array_free(&profile->notes);
    array_free(&profile->findings);
    array_free(&profile->snapshots);
    array_free(&profile->changed_sites);

    table_free(&profile->string_index);
    table_free(&profile->module_index);
    table_free(&profile->location_index);
    table_free(&profile->node_index);
    table_free(&profile->site_index);
    free(profile);
}

// Indexes the item that was last pushed on an array that now has `count` items.
static uint32_t index_last(struct table *index, uint64_t hash, size_t count)
{
    table_add(index, hash, (uint32_t)count - 1);
    return (uint32_t)count - 1;
}

uint32_t profile_string(struct profile *profile, const char *text)
{
    if (!text)
        return 0;

    uint64_t hash = hash_bytes(text, strlen(text));
    table_for_each_match (match, &profile->string_index, hash)
        if (strcmp(profile_text(profile, match.index), text) == 0)
            return match.index;

    *array_push(&profile->strings) = memory_copy_text(text);
    return index_last(&profile->string_index, hash, profile->strings.count);
}

uint32_t profile_module(struct profile *profile, const struct profile_module *module)
{
    uint64_t hash = hash_pair(hash_pair(module->path, module->build_id), module->stamp);
    table_for_each_match (match, &profile->module_index, hash) {
        const struct profile_module *known = &profile->modules.items[match.index];
        if (known->path == module->path && known->build_id == module->build_id &&
            known->stamp == module->stamp)
            return match.index;
    }

    *array_push(&profile->modules) = *module;
    return index_last(&profile->module_index, hash, profile->modules.count);
}

uint32_t profile_location(struct profile *profile, uint32_t module, uint64_t address)
{
    uint64_t hash = hash_pair(module, address);
    table_for_each_match (match, &profile->location_index, hash) {
        const struct profile_location *known = &profile->locations.items[match.index];
        if (known->module == module && known->address == address)
            return match.index;
    }

    *array_push(&profile->locations) = (struct profile_location){address, module};
    return index_last(&profile->location_index, hash, profile->locations.count);
}

uint32_t profile_named_location(struct profile *profile, const struct profile_line *lines,
                                uint32_t count)
{
    if (count == 0)
        return profile_location(profile, 0, 0);

    size_t size = count * sizeof *lines;
    uint64_t hash = hash_bytes(lines, size);
    table_for_each_match (match, &profile->location_index, hash) {
        const struct profile_location *known = &profile->locations.items[match.index];
        if (!known->module && !known->address && known->line_count == count &&
            memcmp(&profile->lines.items[known->first_line], lines, size) == 0)
            return match.index;
    }

    array_push(&profile->locations);
    uint32_t location = index_last(&profile->location_index, hash, profile->locations.count);
    profile_set_lines(profile, location, lines, count);
    return location;
}

// The new part of a stack is added in one go, so most nodes follow their parent and need no index.
uint32_t profile_node(struct profile *profile, uint32_t parent, uint32_t location)
{
    uint32_t next = parent + 1;

    if (next == profile->nodes.count)
        *array_push(&profile->nodes) = (struct profile_node){parent, location};
    if (profile->nodes.items[next].parent == parent &&
        profile->nodes.items[next].location == location)
        return next;

    uint64_t hash = hash_pair(parent, location);
    table_for_each_match (match, &profile->node_index, hash) {
        const struct profile_node *known = &profile->nodes.items[match.index];
        if (known->parent == parent && known->location == location)
            return match.index;
    }

    *array_push(&profile->nodes) = (struct profile_node){parent, location};
    return index_last(&profile->node_index, hash, profile->nodes.count);
}

uint32_t profile_site(struct profile *profile, const struct profile_site *key)
{
    uint64_t hash =
        hash_pair((uint64_t)key->heap << 32 | key->node, (uint64_t)key->thread << 32 | key->tag);
    table_for_each_match (match, &profile->site_index, hash) {
        const struct profile_site *known = &profile->sites.items[match.index];
        if (known->heap == key->heap && known->node == key->node && known->thread == key->thread &&
            known->tag == key->tag && known->is_inherited == key->is_inherited &&
            known->is_shared == key->is_shared && known->is_bequeathed == key->is_bequeathed)
            return match.index;
    }

    struct profile_site site = *key;
    site.changed = false;
    site.totals = &NO_TOTALS;
    *array_push(&profile->sites) = site;
    return index_last(&profile->site_index, hash, profile->sites.count);
}

void profile_set_lines(struct profile *profile, uint32_t location, const struct profile_line *lines,
                       uint32_t count)
{
    profile->locations.items[location].first_line = (uint32_t)profile->lines.count;
    profile->locations.items[location].line_count = count;
    if (count)
        memcpy(array_extend(&profile->lines, count), lines, count * sizeof *lines);
}

static bool same_amount(const struct tally *left, const struct tally *right)
{
    return left->samples == right->samples && left->bytes == right->bytes;
}

void profile_set_totals(struct profile *profile, uint32_t site, const struct site_totals *totals)
{
    struct profile_site *entry = &profile->sites.items[site];
    bool differs = !same_amount(&entry->totals->allocated, &totals->allocated) ||
                   !same_amount(&entry->totals->live, &totals->live);

    // A heap's peaks only count up, so a share of an earlier one is never read.
    struct site_totals kept = *totals;
    if (kept.peak_number < profile->heaps.items[entry->heap].peak_number) {
        kept.peak = (struct tally){0};
        kept.peak_number = 0;
    }

    totals_store_let_go(&profile->totals_store, entry->totals);
    entry->totals = totals_store_keep(&profile->totals_store, &kept);
    if (differs && !entry->changed) {
        entry->changed = true;
        *array_push(&profile->changed_sites) = site;
    }
}

void profile_add_note(struct profile *profile, struct profile_note note)
{
    array_for_each (known, &profile->notes)
        if (known->process == note.process && known->text == note.text)
            return;
    *array_push(&profile->notes) = note;
}

void profile_note(struct profile *profile, uint32_t process, bool is_loss, const char *text)
{
    profile_add_note(profile,
                     (struct profile_note){process, profile_string(profile, text), is_loss});
}
