#include "daemon/inspect/glibc/caches.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/base/memory.h"

enum {
    IS_IN_FASTBIN = 1, // a flag in a chunk's address
    MOST_LINKS = 1 << 19,
    FASTBIN_TRIES = 3,
    FIRST_PIECES = 32, // among which the tcache of an arena's first thread lies
};

// Since 2.32, and in some distributions before, a link is mixed with its own address.
enum link_form { LINKS_PLAIN = 1, LINKS_SCRAMBLED = 2 };

// `tcache_perthread_struct` has a count for each bin, and then each bin's first block. Since 2.42
// the count is of the room that is left.
static const struct tcache_form {
    unsigned bins, count_size;
} TCACHE_FORMS[] = {{TCACHE_SMALL_BINS, 1}, {TCACHE_SMALL_BINS, 2}, {TCACHE_MOST_BINS, 2}};

struct tcache {
    unsigned bins;
    uint64_t heads[TCACHE_MOST_BINS];
    unsigned counts[TCACHE_MOST_BINS];
};

struct list {
    uint64_t head;
    uint64_t link_offset; // from a chunk to where links point
    uint64_t size;        // of its chunks; 0 for any that is too large for a small bin
    uint64_t most_links;
};

struct arena_caches {
    uint64_t first_tcache;
    unsigned cut_fastbins; // a bit for each
};

struct link_sample {
    uint64_t seen, next_check;
    uint64_t streak; // how many of the last that were checked led to such a chunk
};

struct caches {
    const struct heaps *heaps;
    struct window window;
    unsigned link_forms;             // that may be this process's
    uint64_t links_left, most_loads; // for the lists that are still to be followed
    struct arena_caches *arenas;
    struct link_sample samples[FASTBINS][2]; // the second of links that could be plain pointers

    ARRAY(uint64_t) chunks; // in order
    size_t cursor;
    range_list followed; // by the last list
    range_list late;
    bool has_all_tcaches;
};

static uint64_t reveal(uint64_t link, uint64_t chunk, enum link_form form)
{
    return form == LINKS_SCRAMBLED ? link ^ (chunk + CHUNK_HEADER) >> 12 : link;
}

// Its header and its link, or NULL.
static const uint64_t *read_cached_chunk(struct caches *caches, uint64_t chunk, uint64_t size)
{
    const uint64_t *words = heaps_may_hold(caches->heaps, chunk)
                                ? window_at(&caches->window, chunk, CHUNK_HEADER + WORD)
                                : NULL;

    if (!words || words[1] & IS_MMAPPED)
        return NULL;
    uint64_t found = chunk_size(words[1]);
    bool is_large = found >= size_of_bin(TCACHE_SMALL_BINS) && found <= 4 << 20;
    return (size ? found == size : is_large) ? words : NULL;
}

static bool has_budget(const struct caches *caches)
{
    return caches->links_left && caches->window.loads < caches->most_loads;
}

static bool follow_as(struct caches *caches, const struct list *list, enum link_form form)
{
    caches->followed.count = 0;
    for (uint64_t link = list->head; link;) {
        uint64_t chunk = link - list->link_offset;
        if (!has_budget(caches) || caches->followed.count >= list->most_links)
            return false;
        caches->links_left--;

        const uint64_t *words = read_cached_chunk(caches, chunk, list->size);
        if (!words)
            return false;
        *array_push(&caches->followed) = (struct range){chunk, chunk + chunk_size(words[1])};
        link = reveal(words[2], chunk, form);
    }
    return true;
}

// Whether it came to a proper end. The wrong form fails within a link or two.
static bool follow(struct caches *caches, const struct list *list)
{
    enum { CONVINCING = 16 };

    for (enum link_form form = LINKS_SCRAMBLED; form >= LINKS_PLAIN; form--) {
        if (!(caches->link_forms & form))
            continue;
        bool is_whole = follow_as(caches, list, form);
        if (caches->followed.count >= CONVINCING)
            caches->link_forms = form;
        if (is_whole || caches->link_forms == form)
            return is_whole;
    }
    return false;
}

// A list breaks if the process takes a chunk from it meanwhile.
static bool follow_fastbin(struct caches *caches, uint64_t head_address, unsigned bin)
{
    struct list list = {.size = size_of_bin(bin), .most_links = UINT64_MAX};

    for (int tries = 0; tries < FASTBIN_TRIES && has_budget(caches); tries++) {
        window_forget(&caches->window);
        if (!space_read(caches->heaps->space, head_address, &list.head, sizeof list.head))
            return false;
        bool is_whole = follow(caches, &list);
        if (!is_whole && has_budget(caches) && tries + 1 < FASTBIN_TRIES)
            continue;
        array_for_each (chunk, &caches->followed)
            *array_push(&caches->chunks) = chunk->start | IS_IN_FASTBIN;
        return is_whole;
    }
    return false;
}

static void follow_fastbins(struct caches *caches, const struct arena *arena, unsigned *cut)
{
    uint64_t heads[FASTBINS], start = arena->tail - sizeof heads;

    space_read(caches->heaps->space, start, heads, sizeof heads);
    for (unsigned bin = 0; bin < FASTBINS; bin++)
        if (heads[bin] && !follow_fastbin(caches, start + (uint64_t)bin * WORD, bin))
            *cut |= 1U << bin;
}

// malloc() leaves 16 spare bytes on a chunk, since they could not be one of their own.
static const struct tcache_form *form_for_size(uint64_t size)
{
    for (const struct tcache_form *form = TCACHE_FORMS;
         form < TCACHE_FORMS + COUNT_OF(TCACHE_FORMS); form++)
        if (size - align_up(form->bins * (form->count_size + WORD) + WORD, CHUNK_ALIGNMENT) <= 16)
            return form;
    return NULL;
}

// False if it is not a tcache, or is an empty one.
static bool read_tcache(const struct caches *caches, const uint8_t *bytes,
                        const struct tcache_form *form, struct tcache *tcache)
{
    const uint64_t *heads = (const void *)(bytes + (size_t)form->bins * form->count_size);
    const uint16_t *wide_counts = (const void *)bytes;
    bool has_chunks = false;

    for (unsigned bin = 0; bin < form->bins; bin++) {
        if (heads[bin] && !heaps_may_hold(caches->heaps, heads[bin]))
            return false;
        has_chunks |= heads[bin] != 0;
    }
    if (!has_chunks)
        return false;

    int when_empty = 0;
    for (unsigned bin = 0; bin < form->bins && form->bins == TCACHE_MOST_BINS; bin++)
        when_empty = MAX(when_empty, wide_counts[bin]);
    tcache->bins = form->bins;
    for (unsigned bin = 0; bin < form->bins; bin++) {
        int count = form->count_size == 1 ? bytes[bin] : wide_counts[bin];
        tcache->heads[bin] = heads[bin];
        tcache->counts[bin] = (unsigned)abs(count - when_empty);
    }
    return true;
}

// Any block of the right size is tried. A list counts only if its chunks have its bin's size and it
// is as long as its count says, which the program's own data will not happen to be.
static bool try_tcache(struct caches *caches, struct chunks *chunks, const struct piece *piece)
{
    const struct tcache_form *form = form_for_size(piece->end - piece->start);
    const uint8_t *bytes =
        form ? chunks_block(chunks, piece, (size_t)form->bins * (form->count_size + WORD)) : NULL;
    size_t known = caches->late.count;
    struct tcache tcache;

    if (!bytes || !read_tcache(caches, bytes, form, &tcache))
        return false;
    for (unsigned bin = 0; bin < tcache.bins; bin++) {
        struct list list = {tcache.heads[bin], CHUNK_HEADER,
                            bin < TCACHE_SMALL_BINS ? size_of_bin(bin) : 0, tcache.counts[bin]};
        if (list.head && follow(caches, &list) && caches->followed.count == list.most_links)
            array_for_each (chunk, &caches->followed)
                *array_push(&caches->late) = *chunk;
    }
    return caches->late.count > known;
}

static void find_first_tcache(struct caches *caches, struct chunks *chunks, const struct heap *heap)
{
    uint64_t arena = caches->heaps->arenas.items[heap->arena].address;
    bool holds_arena =
        heap->kind == HEAP_OF_THREAD && heap->range.start < arena && arena < heap->first;
    struct piece piece;

    if (heap->kind != HEAP_OF_BREAK && !holds_arena)
        return;
    chunks_start(chunks, heap);
    for (int count = 0; count < FIRST_PIECES && chunks_next(chunks, &piece); count++) {
        if (piece.kind == PIECE_USED && try_tcache(caches, chunks, &piece)) {
            caches->arenas[heap->arena].first_tcache = piece.start;
            return;
        }
    }
}

static int compare_addresses(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

static void merge_late(struct caches *caches)
{
    array_for_each (chunk, &caches->late)
        *array_push(&caches->chunks) = chunk->start;
    caches->late.count = 0;
    if (caches->chunks.count)
        qsort(caches->chunks.items, caches->chunks.count, sizeof(uint64_t), compare_addresses);
    caches->cursor = 0;
}

static void set_budget(struct caches *caches, uint64_t links, uint64_t loads)
{
    caches->links_left = links;
    caches->most_loads = caches->window.loads + loads;
}

struct caches *caches_open(const struct heaps *heaps, struct chunks *chunks, bool must_be_exact)
{
    struct caches *caches = memory_zeroed(1, sizeof *caches);
    uint64_t resident = 0;

    caches->heaps = heaps;
    caches->window = window_open(heaps->space);
    caches->link_forms = LINKS_PLAIN | LINKS_SCRAMBLED;
    caches->arenas = memory_zeroed(heaps->arenas.count, sizeof *caches->arenas);
    array_for_each (heap, &heaps->list)
        if (heap->kind != HEAP_MAPPED)
            resident += space_resident(heaps->space, heap->first, heap->end);

    // Every chunk there could be, with some to spare for lists that were tried in vain.
    uint64_t all = 1024 + resident / SMALLEST_CHUNK;
    uint64_t links = must_be_exact ? all : MIN(all, MOST_LINKS);
    set_budget(caches, links, must_be_exact ? all : 4096 + resident / 65536);
    for (size_t i = 0; i < heaps->arenas.count; i++)
        if (arena_has_fastbins(&heaps->arenas.items[i]))
            follow_fastbins(caches, &heaps->arenas.items[i], &caches->arenas[i].cut_fastbins);
    array_free(&caches->followed);

    set_budget(caches, links, must_be_exact ? all : 4096 + resident / 1024);
    array_for_each (heap, &heaps->list)
        find_first_tcache(caches, chunks, heap);
    merge_late(caches);
    return caches;
}

void caches_close(struct caches *caches)
{
    window_close(&caches->window);
    free(caches->arenas);
    array_free(&caches->chunks);
    array_free(&caches->followed);
    array_free(&caches->late);
    free(caches);
}

// The first thousands are all checked, and then ever fewer. Each verdict stands until the next.
static enum chunk_use check_link(struct caches *caches, struct link_sample *sample, uint64_t size,
                                 const uint64_t *targets, size_t count)
{
    enum { ALL_CHECKED = 2048, WIDEST_STEP = 509, CONVINCING = 32 };

    if (sample->seen++ < sample->next_check)
        return sample->streak >= CONVINCING ? CHUNK_SEEMS_IN_FASTBIN
               : sample->streak             ? CHUNK_COUNTS_AS_CACHED
                                            : CHUNK_LIVE;

    // Steps vary, so as not to fall in with a pattern in the heap.
    uint64_t widest = MIN(sample->seen / ALL_CHECKED, WIDEST_STEP);
    sample->next_check = sample->seen + (sample->seen * 0x9e3779b97f4a7c15 >> 32) % (widest + 1);
    for (size_t i = 0; i < count; i++) {
        if (read_cached_chunk(caches, targets[i], size)) {
            sample->streak++;
            return CHUNK_SEEMS_IN_FASTBIN;
        }
    }
    sample->streak = 0;
    return CHUNK_LIVE;
}

static enum chunk_use judge_by_link(struct caches *caches, struct chunks *chunks,
                                    const struct piece *piece, unsigned bin)
{
    const uint64_t *link = chunks_block(chunks, piece, WORD);
    uint64_t targets[2];
    size_t count = 0;

    for (enum link_form form = LINKS_SCRAMBLED; link && form >= LINKS_PLAIN; form--) {
        uint64_t target = reveal(*link, piece->start, form);
        if (caches->link_forms & form && heaps_may_hold(caches->heaps, target))
            targets[count++] = target;
    }
    if (!count)
        return CHUNK_LIVE;
    return check_link(caches, &caches->samples[bin][heaps_may_hold(caches->heaps, *link)],
                      size_of_bin(bin), targets, count);
}

enum chunk_use caches_judge(struct caches *caches, struct chunks *chunks, const struct piece *piece)
{
    const struct arena_caches *arena = &caches->arenas[chunks->heap->arena];
    uint64_t bin = (piece->end - piece->start - SMALLEST_CHUNK) / CHUNK_ALIGNMENT;

    for (; caches->cursor < caches->chunks.count; caches->cursor++) {
        uint64_t chunk = caches->chunks.items[caches->cursor];
        if (chunk > (piece->start | IS_IN_FASTBIN))
            break;
        if (chunk >= piece->start)
            return chunk & IS_IN_FASTBIN ? CHUNK_IN_FASTBIN : CHUNK_IN_TCACHE;
    }

    if (bin < FASTBINS && arena->cut_fastbins >> bin & 1)
        return judge_by_link(caches, chunks, piece, (unsigned)bin);
    if (bin >= FASTBINS && !caches->has_all_tcaches && piece->start != arena->first_tcache)
        try_tcache(caches, chunks, piece);
    return CHUNK_LIVE;
}

const range_list *caches_late(const struct caches *caches)
{
    return &caches->late;
}

void caches_rewind(struct caches *caches)
{
    merge_late(caches);
    memset(caches->samples, 0, sizeof caches->samples);
    caches->has_all_tcaches = true;
}
