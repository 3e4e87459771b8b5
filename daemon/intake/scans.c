#include "daemon/intake/scans.h"

#include "daemon/base/memory.h"
#include "daemon/intake/state.h"

struct kinds {
    enum sample_kind of[HEAP_IDS];
    bool has_all_samples, has_all_frees;
};

static struct kinds find_kinds(const struct intake *intake)
{
    struct kinds kinds = {.has_all_samples = true, .has_all_frees = true};

    for (uint32_t id = 0; id < HEAP_IDS; id++) {
        const struct intake_heap *heap = intake_find_heap(intake, id);
        kinds.of[id] = heap ? intake_kind_of(heap) : SAMPLE_OF_CUSTOM_HEAP;
        if (kinds.of[id] == SAMPLE_OF_CUSTOM_HEAP)
            continue;
        kinds.has_all_frees &= !heap->figures.lost_frees;
        kinds.has_all_samples &=
            !heap->figures.lost_samples &&
            (kinds.of[id] != SAMPLE_OF_MALLOC ||
             (heap->figures.interval == 1 && heap->figures.widest_interval <= 1));
    }
    return kinds;
}

void intake_list_blocks(const struct intake *intake, struct scan *scan)
{
    const struct kinds kinds = find_kinds(intake);

    scan->facts.newest_birth = intake->last_birth;
    scan->facts.is_complete = kinds.has_all_samples;
    array_for_each (block, &intake->blocks) {
        const struct site *site = block->is_live ? &intake->sites.items[block->site] : NULL;
        if (site && kinds.of[site->heap->id] == SAMPLE_OF_MALLOC)
            *array_push(&scan->blocks) = (struct scan_block){
                block->address, block->size, (uint32_t)(block - intake->blocks.items)};
        else if (site && kinds.of[site->heap->id] == SAMPLE_OF_MAPPING)
            *array_push(&scan->mappings) =
                (struct scan_mapping){{block->address, block->address + block->size},
                                      block->site,
                                      site->heap->id == HEAP_UNLISTED && !site->has_stack};
    }
}

size_t intake_most_blocks(const struct intake *intake)
{
    return intake->blocks.count;
}

static struct tally *find_tally(struct update_scan *sum, struct table *index,
                                struct update_scan_row key)
{
    uint64_t hash = hash_pair(key.site, (uint64_t)key.root << 8 | key.reachability);

    table_for_each_match (match, index, hash) {
        struct update_scan_row *row = &sum->rows.items[match.index];
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a match means that there are rows
        if (row->site == key.site && row->root == key.root && row->reachability == key.reachability)
            return &row->tally;
    }
    table_add(index, hash, (uint32_t)sum->rows.count);
    *array_push(&sum->rows) = key;
    return &sum->rows.items[sum->rows.count - 1].tally;
}

// NULL if it has been freed since, which proves that it was no leak, or is not the process's own.
static const struct block *find_judged(const struct intake *intake, const struct kinds *kinds,
                                       const struct scan *scan, uint32_t slot)
{
    const struct block *block = slot < intake->blocks.count ? &intake->blocks.items[slot] : NULL;

    if (!block || !block->is_live || block->birth > scan->facts.newest_birth)
        return NULL;
    const struct site *site = &intake->sites.items[block->site];
    return site->ownership == OWN && kinds->of[site->heap->id] == SAMPLE_OF_MALLOC ? block : NULL;
}

static const char *find_doubt(const struct kinds *kinds, const struct scan *scan)
{
    if (scan->facts.doubt.text[0])
        return scan->facts.doubt.text;
    return kinds->has_all_frees ? NULL : "some of its frees have not been recorded";
}

static const char *explain_unfound(const struct scan *scan, const struct scan_block *block)
{
    return block->is_foreign && !scan->facts.is_complete
               ? "its allocator is not glibc's, and with others heaptap must see every block; use "
                 "'record -i 1 -- COMMAND'"
               : "a part of its heap was changing, or is damaged, and could not be walked";
}

void intake_take_scan(struct intake *intake, const struct scan *scan)
{
    const struct kinds kinds = find_kinds(intake);
    const char *doubt = find_doubt(&kinds, scan);
    struct update_scan *sum = memory_zeroed(1, sizeof *sum);
    struct table index = {0};

    *sum = (struct update_scan){scan->facts.pause, scan->facts.exit_stack != 0,
                                scan->facts.is_lower_bound != 0};
    array_for_each (root, &scan->roots) {
        struct scan_root *kept = array_push(&sum->roots);
        *kept = *root;
        kept->kind = root->kind < ROOT_KIND_COUNT ? root->kind : ROOT_UNKNOWN;
        kept->site = root->site < intake->sites.count ? root->site : PROFILE_NONE;
    }

    array_for_each (listed, &scan->blocks) {
        const struct block *block = find_judged(intake, &kinds, scan, listed->slot);
        if (!block)
            continue;

        struct update_scan_row key = {block->site, BLOCK_UNDECIDED};
        if (listed->reachability == BLOCK_HELD && listed->root < sum->roots.count)
            key = (struct update_scan_row){block->site, BLOCK_HELD, listed->root};
        else if (!doubt && listed->reachability >= BLOCK_LOST &&
                 listed->reachability < REACHABILITY_COUNT)
            key.reachability = listed->reachability;
        else if (!sum->doubt)
            sum->doubt = memory_copy_text(doubt ? doubt : explain_unfound(scan, listed));
        tally_add(find_tally(sum, &index, key), intake_tally_of(intake, block));
    }
    table_free(&index);
    update_set_scan(&intake->update, sum);
}
