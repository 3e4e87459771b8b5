// The tree's root is a global with no symbol. So any global that points into a base block may lead
// to a leaf, and does if an entry there has a record whose address agrees with the entry's index.
#include "daemon/inspect/jemalloc/leaf.h"

#include <sys/mman.h>
#include <sys/param.h>

#include "daemon/base/memory.h"

enum {
    PACKED_ADDRESS_BITS = 48,
    WIDE_CLASS_SHIFT_IN_5_3 = 5,
    LARGEST_NODE = WORD << 15,
    MOST_CANDIDATES = 1 << 18,

    // Of a true leaf's records, only the first may begin in another leaf. Others may be changing.
    MOST_RECORDS_TRIED = 8,
};

// For pages of 4, 16 and 64 KiB. With wide entries, a level of nodes lies below the root.
static const struct leaf_shape known_shapes[] = {
    {12, 18, WORD},     {14, 17, WORD},     {16, 16, WORD},
    {12, 15, 2 * WORD}, {14, 15, 2 * WORD}, {16, 14, 2 * WORD},
};

struct search {
    struct reader *reader;
    const base_list *bases;
    ARRAY(uint64_t) candidates;
    struct leaf_reader entries;
    struct extent_reader records;
    struct extent extent;
};

static uint64_t entry_address(const struct leaf *leaf, uint64_t page)
{
    return leaf->address +
           ((page - leaf->span.start) >> leaf->shape.page_shift) * leaf->shape.entry_size;
}

struct leaf_entry leaf_entry_of(struct leaf_reader *entries, uint64_t page)
{
    const struct leaf *leaf = entries->leaf;
    uint64_t address = entry_address(leaf, page);
    uint64_t word = window_word(&entries->window, entries->reader, address);

    if (leaf->shape.entry_size == WORD) {
        uint64_t record = word & ((UINT64_C(1) << PACKED_ADDRESS_BITS) - RECORD_ALIGNMENT);
        return (struct leaf_entry){record, (unsigned)(word >> PACKED_ADDRESS_BITS)};
    }

    uint32_t details = (uint32_t)window_word(&entries->window, entries->reader, address + WORD);
    unsigned shift = leaf->build.version == VERSION_5_3 ? WIDE_CLASS_SHIFT_IN_5_3 : 0;
    return (struct leaf_entry){word, details >> shift};
}

uint64_t leaf_next_page(struct leaf_reader *entries, uint64_t page)
{
    const struct leaf *leaf = entries->leaf;
    uint64_t end = entry_address(leaf, leaf->span.end);

    while (page < leaf->span.end) {
        uint64_t at =
            window_next(&entries->window, entries->reader, entry_address(leaf, page), end);
        page = leaf->span.start +
               ((at - leaf->address) / leaf->shape.entry_size << leaf->shape.page_shift);
        if (at == end || leaf_entry_of(entries, page).record)
            return page;
        page += UINT64_C(1) << leaf->shape.page_shift;
    }
    return leaf->span.end;
}

static bool may_be_record(const struct search *search, uint64_t address)
{
    return address % RECORD_ALIGNMENT == 0 && bases_at(search->bases, address);
}

// While a leaf is on trial its span starts at 0, so `offset` is a place within the span.
static bool starts_extent(struct search *search, uint64_t offset, uint64_t record)
{
    const struct leaf *leaf = search->entries.leaf;
    const struct extent *extent = &search->extent;

    if (!extent_read(&search->records, record, &search->extent) ||
        extent->start % leaf->span.end != offset || extent->start > INT64_MAX)
        return false;

    uint64_t size = extent->end - extent->start;
    if (size <= leaf->span.end - offset)
        return leaf_entry_of(&search->entries, offset + size - 1).record == record;

    // It runs out of the leaf, so only a slab's own entries can follow. The last page of a 1 GiB
    // block has the same index in the next leaf, which may pass for this one if it has no others.
    uint64_t page_size = UINT64_C(1) << leaf->shape.page_shift;
    return extent->kind == EXTENT_SLAB ||
           leaf_next_page(&search->entries, offset + page_size) == leaf->span.end;
}

// Sets the span if it is a leaf of that shape.
static bool prove(struct search *search, struct leaf *leaf)
{
    uint64_t page_size = UINT64_C(1) << leaf->shape.page_shift;
    uint64_t span = page_size << leaf->shape.index_bits;
    uint64_t tried = 0;

    leaf->span = (struct range){0, span};
    search->entries.leaf = leaf;
    search->records.build = leaf->build;
    search->records.page_shift = leaf->shape.page_shift;

    for (uint64_t offset = 0, count = 0;
         count < MOST_RECORDS_TRIED && (offset = leaf_next_page(&search->entries, offset)) < span;
         offset += page_size) {
        struct leaf_entry entry = leaf_entry_of(&search->entries, offset);
        if (entry.size_class > leaf->build.class_count || !may_be_record(search, entry.record))
            return false;
        if (entry.record == tried)
            continue;
        if (starts_extent(search, offset, entry.record)) {
            uint64_t start = search->extent.start - offset;
            leaf->span = (struct range){start, start + span};
            return true;
        }
        tried = entry.record;
        count++;
    }
    return false;
}

static bool try_as_leaf(struct search *search, uint64_t address, leaf_list *leaves)
{
    const struct base_block *block = bases_at(search->bases, address);

    for (size_t i = 0; i < COUNT_OF(known_shapes); i++) {
        struct leaf leaf = {.address = address, .shape = known_shapes[i], .build = block->build};
        if (block->end - address >= leaf.shape.entry_size << leaf.shape.index_bits &&
            prove(search, &leaf)) {
            *array_push(leaves) = leaf;
            return true;
        }
    }
    return false;
}

static bool add_candidate(struct search *search, uint64_t word)
{
    if (!may_be_record(search, word))
        return false;
    if (search->candidates.count < MOST_CANDIDATES)
        *array_push(&search->candidates) = word;
    return true;
}

// A node holds nothing but pointers to leaves.
static void add_children(struct search *search, uint64_t node)
{
    struct window *window = &search->entries.window;
    uint64_t end = node + MIN(LARGEST_NODE, bases_at(search->bases, node)->end - node);

    for (uint64_t at = node; (at = window_next(window, search->reader, at, end)) < end; at += WORD)
        if (!reader_step(search->reader) ||
            !add_candidate(search, window_word(window, search->reader, at)))
            return;
}

static void add_globals(struct search *search, const struct mapping *mapping)
{
    struct window *window = &search->entries.window;
    uint64_t lowest = search->bases->items[0].start;
    uint64_t highest = search->bases->items[search->bases->count - 1].end;

    for (uint64_t at = mapping->start;
         (at = window_next(window, search->reader, at, mapping->end)) < mapping->end; at += WORD) {
        uint64_t word = window_word(window, search->reader, at);
        if (word < lowest || word >= highest || word % RECORD_ALIGNMENT)
            continue;

        // The kernel may have merged a base block with the globals.
        const struct base_block *block = bases_at(search->bases, at);
        if (block)
            at = block->end - WORD;
        else
            add_candidate(search, word);
    }
}

static bool is_data(const struct mapping *mapping)
{
    return mapping->inode && !mapping->is_shared && mapping->protection & PROT_WRITE;
}

static void add_all_globals(struct search *search)
{
    const struct mapping *before = NULL;

    array_for_each (mapping, space_mappings(search->reader->space)) {
        bool is_bss =
            before && is_data(before) && before->end == mapping->start && is_anonymous(mapping);
        if (is_data(mapping) || is_bss)
            add_globals(search, mapping);
        before = mapping;
    }
}

static int compare_words(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;

    return (left > right) - (left < right);
}

static int compare_leaves(const void *a, const void *b)
{
    const struct leaf *left = a;
    const struct leaf *right = b;
    int order = compare_words(&left->span.start, &right->span.start);

    return order ? order : compare_words(&left->address, &right->address);
}

// Threads keep pointers to the leaves that they use, so one may be found twice.
static void sort_without_repeats(leaf_list *leaves)
{
    size_t kept = 0;

    if (leaves->count)
        qsort(leaves->items, leaves->count, sizeof *leaves->items, compare_leaves);
    array_for_each (leaf, leaves)
        if (kept == 0 || leaves->items[kept - 1].address != leaf->address)
            leaves->items[kept++] = *leaf;
    leaves->count = kept;
}

void leaves_find(struct reader *reader, const base_list *bases, leaf_list *leaves)
{
    struct search search = {reader, bases, .entries.reader = reader, .records.reader = reader};

    add_all_globals(&search);
    size_t global_count = search.candidates.count;
    for (size_t i = 0; i < search.candidates.count && reader_step(reader); i++) {
        uint64_t candidate = search.candidates.items[i];
        if (!try_as_leaf(&search, candidate, leaves) && i < global_count)
            add_children(&search, candidate);
    }
    sort_without_repeats(leaves);
    array_free(&search.candidates);
}
