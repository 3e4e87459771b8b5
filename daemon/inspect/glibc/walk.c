// Adds up the pieces of glibc's heaps. heaps.c finds the heaps, chunks.c cuts them into pieces, and
// caches.c says which of the used ones have really been freed.
//
// The free bytes between two live blocks are pinned by both, in halves. Cached chunks among them
// make no difference. Those that have only cached chunks between them and the top are pinned by no
// block, since they would join the top if the caches were emptied.
#include "daemon/inspect/walk.h"

#include <sys/param.h>

#include "daemon/inspect/glibc/caches.h"

// A heap of up to this many resident bytes is walked again, if it turns out to have more tcaches.
enum { MOST_BYTES_WALKED_TWICE = 32 << 20 };

struct tally {
    const struct walk_request *request;
    const struct walk_visitor *visitor; // or NULL
    const struct heaps *heaps;
    struct chunks *chunks;
    struct caches *caches;
    struct heap_walk walk;

    size_t next_probe;
    struct range resident; // the run of resident pages that the walk is in

    uint64_t free_bytes;   // since the last live block
    bool follows_live;     // whether there is one, with nothing but freed chunks since
    struct probe *last;    // that block's, or NULL
    uint64_t merged_start; // of the chunks that malloc_trim() would merge into one, or 0
};

static uint64_t resident_bytes(struct tally *tally, const struct piece *piece)
{
    const struct space *space = tally->heaps->space;

    if (piece->start >= tally->resident.end)
        tally->resident = (struct range){
            piece->start, space_next_absent(space, piece->start, piece->start + (16 << 20))};
    return piece->end <= tally->resident.end ? piece->end - piece->start
                                             : space_resident(space, piece->start, piece->end);
}

static void visit(const struct tally *tally, enum visited what, uint64_t start, uint64_t end)
{
    if (tally->visitor && start < end)
        tally->visitor->visit(tally->visitor->context, what, start, end - start);
}

// Blocks are asked for in order.
static struct probe *find_probe(struct tally *tally, uint64_t block, uint64_t end)
{
    const struct walk_request *request = tally->request;

    for (; tally->next_probe < request->probe_count; tally->next_probe++) {
        struct probe *probe = &request->probes[tally->next_probe];
        if (probe->address > block)
            break;
        if (probe->address == block && probe->size <= end - block)
            return probe;
    }
    return NULL;
}

static void claim(struct tally *tally, uint64_t start, uint64_t end)
{
    range_list *ranges = &tally->walk.ranges;

    if (ranges->count && ranges->items[ranges->count - 1].end == start)
        ranges->items[ranges->count - 1].end = end;
    else if (start < end)
        *array_push(ranges) = (struct range){start, end};
}

// malloc_trim() empties the fastbins, and drops the whole pages of each free chunk but its
// header's.
static void end_merged(struct tally *tally, uint64_t end)
{
    uint64_t page_size = tally->heaps->page_size, start = tally->merged_start;

    if (start && end - start > page_size)
        tally->walk.releasable +=
            space_resident(tally->heaps->space, align_up(start + FREE_CHUNK_HEADER, page_size),
                           align_down(end, page_size));
    tally->merged_start = 0;
}

static void end_free_run(struct tally *tally, bool is_before_live, struct probe *next)
{
    if (tally->free_bytes) {
        float share =
            (float)tally->free_bytes / (tally->follows_live && is_before_live ? 2.F : 1.F);
        if (tally->last)
            tally->last->pinned += share;
        if (next)
            next->pinned += share;
        *(tally->follows_live || is_before_live ? &tally->walk.pinned : &tally->walk.unpinned) +=
            tally->free_bytes;
    }
    tally->free_bytes = 0;
    tally->follows_live = is_before_live;
    tally->last = next;
}

static void add_live(struct tally *tally, uint64_t block, uint64_t end, uint64_t bytes)
{
    struct probe *probe = find_probe(tally, block, end);

    if (probe) {
        probe->is_found = true;
        probe->footprint = bytes;
        probe->pinned = 0;
    }
    tally->walk.used += bytes;
    end_free_run(tally, true, probe);
    visit(tally, VISITED_BLOCK, block, end);
}

static void add_unwalked(struct tally *tally, const struct piece *piece, uint64_t bytes)
{
    end_merged(tally, piece->start);
    end_free_run(tally, false, NULL);
    tally->walk.unwalked += bytes;
    visit(tally, VISITED_UNWALKED, piece->start + WORD,
          MIN(piece->end + WORD, tally->chunks->heap->end));
}

static void add_used(struct tally *tally, const struct piece *piece, uint64_t bytes)
{
    uint64_t block = piece->start + CHUNK_HEADER, end = piece->end + WORD;
    enum chunk_use use = caches_judge(tally->caches, tally->chunks, piece);
    bool is_inferred = use == CHUNK_SEEMS_IN_FASTBIN || use == CHUNK_COUNTS_AS_CACHED;

    if (is_inferred && tally->visitor) {
        add_unwalked(tally, piece, bytes);
    } else if (use == CHUNK_LIVE || (is_inferred && find_probe(tally, block, end))) {
        end_merged(tally, piece->start);
        add_live(tally, block, end, bytes);
    } else {
        tally->walk.cached += bytes;
        if (use == CHUNK_IN_TCACHE || use == CHUNK_COUNTS_AS_CACHED)
            end_merged(tally, piece->start);
        else if (!tally->merged_start)
            tally->merged_start = piece->start;
    }
}

// A thread that was stopped as it split a chunk leaves the walk on stale bytes, which may be the
// header of an earlier top.
static void visit_false_top(const struct tally *tally, const struct piece *piece)
{
    const struct heap *heap = tally->chunks->heap;
    uint64_t top = tally->chunks->top;

    if (heap->kind != HEAP_SCATTERED && piece->start != top)
        visit(tally, VISITED_UNWALKED, piece->start + WORD,
              top > piece->start && top < heap->end ? top + WORD : heap->end);
}

// malloc_trim() shortens only the main arena's top, and only if nobody has moved the break past it.
static void add_top(struct tally *tally, const struct piece *piece, uint64_t bytes)
{
    const struct heaps *heaps = tally->heaps;
    const struct mapping *mapping = maps_find(space_mappings(heaps->space), piece->end - 1);
    uint64_t start = tally->merged_start ? tally->merged_start : piece->start;

    if (tally->chunks->heap->kind == HEAP_OF_BREAK && mapping && mapping->end == piece->end)
        tally->walk.releasable += space_resident(
            heaps->space, align_up(start + SMALLEST_CHUNK + 1, heaps->page_size), piece->end);
    tally->merged_start = 0;

    tally->walk.unpinned += tally->free_bytes + bytes;
    tally->free_bytes = 0;
    end_free_run(tally, false, NULL);
}

static void add_piece(struct tally *tally, const struct piece *piece)
{
    uint64_t bytes = resident_bytes(tally, piece);

    switch (piece->kind) {
    case PIECE_USED:
        add_used(tally, piece, bytes);
        break;
    case PIECE_FREE:
        tally->free_bytes += bytes;
        if (!tally->merged_start)
            tally->merged_start = piece->start;
        break;
    case PIECE_TOP:
        visit_false_top(tally, piece);
        add_top(tally, piece, bytes);
        break;
    case PIECE_UNWALKED:
        add_unwalked(tally, piece, bytes);
        break;
    case PIECE_HEADER:
    case PIECE_FENCE:
    case PIECE_FOREIGN:
        tally->walk.metadata += piece->kind == PIECE_FOREIGN ? 0 : bytes;
        end_merged(tally, piece->start);
        end_free_run(tally, false, NULL);
        break;
    }
}

static uint64_t freed_bytes(const struct heap_walk *walk)
{
    return walk->pinned + walk->unpinned + walk->cached;
}

static void add_heap(struct tally *tally, const struct heap *heap)
{
    uint64_t freed_before = freed_bytes(&tally->walk), owned_from = heap->range.start;
    struct piece piece;

    chunks_start(tally->chunks, heap);
    while (chunks_next(tally->chunks, &piece)) {
        add_piece(tally, &piece);
        if (piece.kind == PIECE_FOREIGN) {
            claim(tally, owned_from, piece.start);
            owned_from = piece.end;
        }
    }
    claim(tally, owned_from, heap->range.end);
    if (heap->kind == HEAP_OF_THREAD)
        tally->walk.freed_in_other_arenas += freed_bytes(&tally->walk) - freed_before;
}

static void add_mapped_chunk(struct tally *tally, const struct heap *heap)
{
    add_live(tally, heap->first + CHUNK_HEADER, heap->end,
             space_resident(tally->heaps->space, heap->range.start, heap->range.end));
    end_free_run(tally, false, NULL);
    claim(tally, heap->range.start, heap->range.end);
}

static struct heap_walk add_up(struct tally tally)
{
    array_for_each (arena, &tally.heaps->arenas) {
        tally.walk.arenas++;
        if (arena->is_main)
            visit(&tally, VISITED_ARENA, arena->address, arena_end(arena));
    }
    array_for_each (heap, &tally.heaps->list) {
        if (heap->kind == HEAP_MAPPED)
            add_mapped_chunk(&tally, heap);
        else
            add_heap(&tally, heap);
    }
    return tally.walk;
}

// They are too few to be worth a second walk of a large heap. They keep their share of `pinned`.
static void move_to_cached(const struct space *space, const range_list *chunks,
                           struct heap_walk *walk)
{
    array_for_each (chunk, chunks) {
        uint64_t bytes = MIN(space_resident(space, chunk->start, chunk->end), walk->used);
        walk->used -= bytes;
        walk->cached += bytes;
    }
}

bool glibc_walk(const struct walk_request *request, struct heap_walk *walk)
{
    struct heaps heaps;

    if (!space_is_readable(request->space) || !heaps_find(&heaps, request->space, request->taken))
        return false;

    struct chunks chunks = chunks_open(&heaps);
    struct tally tally = {request, NULL, &heaps, &chunks};
    tally.caches = caches_open(&heaps, &chunks, request->visitor);
    *walk = add_up(tally);

    const range_list *late = caches_late(tally.caches);
    if (request->visitor || (late->count && walk->used + walk->cached <= MOST_BYTES_WALKED_TWICE)) {
        array_free(&walk->ranges);
        caches_rewind(tally.caches);
        tally.visitor = request->visitor;
        *walk = add_up(tally);
    } else {
        move_to_cached(request->space, late, walk);
    }

    caches_close(tally.caches);
    chunks_close(&chunks);
    heaps_free(&heaps);
    return true;
}
