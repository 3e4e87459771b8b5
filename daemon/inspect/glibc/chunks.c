// A chunk is accepted only if its header and the next one agree. They may not, since the process
// runs on, and a header may lie in a page that is not resident. The walk then goes on from the next
// place where several chunks in a row agree. The stale headers inside a free chunk never do: each
// calls its neighbour free, or reaches to the end of the chunk that swallowed it.
#include "daemon/inspect/glibc/chunks.h"

#include <sys/param.h>

enum {
    CHUNKS_TO_RESUME = 6,
    MOST_SCATTERED_GAP = 1 << 20, // the least that a scattered arena maps at a time
};

struct chunks chunks_open(const struct heaps *heaps)
{
    return (struct chunks){heaps, window_open(heaps->space), window_open(heaps->space)};
}

void chunks_close(struct chunks *chunks)
{
    window_close(&chunks->ahead);
    window_close(&chunks->aside);
}

void chunks_start(struct chunks *chunks, const struct heap *heap)
{
    const struct heaps *heaps = chunks->heaps;

    chunks->heap = heap;
    chunks->top = heaps->arenas.items[heap->arena].top;
    chunks->at = heap->range.start;
    chunks->is_outside = heap->kind == HEAP_SCATTERED;
    chunks->spare_loads = 64 + space_resident(heaps->space, heap->first, heap->end) / 4096;
}

static bool spend_load(struct chunks *chunks)
{
    if (!chunks->spare_loads)
        return false;
    chunks->spare_loads--;
    return true;
}

// While it only tries a lead, the walk keeps its place.
static inline const struct chunk_header *header_at(struct chunks *chunks, uint64_t at, bool is_lead)
{
    const struct chunk_header *header = window_peek(&chunks->ahead, at, CHUNK_HEADER);

    if (header)
        return header;
    if (!is_lead)
        return window_load(&chunks->ahead, at, CHUNK_HEADER);
    if ((header = window_peek(&chunks->aside, at, CHUNK_HEADER)))
        return header;
    return spend_load(chunks) ? window_load(&chunks->aside, at, CHUNK_HEADER) : NULL;
}

static inline bool is_plausible(uint64_t head)
{
    return !(head & (IS_MMAPPED | CHUNK_ALIGNMENT / 2)) && head >= CHUNK_HEADER && head >> 40 == 0;
}

static inline bool read_chunk(struct chunks *chunks, uint64_t at, uint64_t head, bool is_lead,
                              struct piece *piece)
{
    uint64_t size = chunk_size(head);

    if (size < SMALLEST_CHUNK || at + size + CHUNK_HEADER > chunks->heap->end)
        return false;
    const struct chunk_header *next = header_at(chunks, at + size, is_lead);
    if (!next || !is_plausible(next->head))
        return false;

    bool is_free = !(next->head & PREVIOUS_IN_USE);
    if (is_free && (next->previous_size != size || !(head & PREVIOUS_IN_USE)))
        return false;
    *piece = (struct piece){at, at + size, is_free ? PIECE_FREE : PIECE_USED};
    return !!(head & NON_MAIN_ARENA) == (chunks->heap->kind == HEAP_OF_THREAD && !is_free);
}

// A thread's heap is closed by a short chunk and an empty one. The main arena closes a stretch with
// two or three chunks that are only headers.
static bool read_fence(struct chunks *chunks, uint64_t at, uint64_t head, struct piece *piece)
{
    const struct heap *heap = chunks->heap;
    bool is_threads = heap->kind == HEAP_OF_THREAD;
    uint64_t end = is_threads ? heap->end : align_up(at + 1, chunks->heaps->page_size);

    if (end - at < SMALLEST_CHUNK || end - at > SMALLEST_CHUNK + CHUNK_HEADER ||
        (head & ~(uint64_t)PREVIOUS_IN_USE) !=
            (is_threads ? end - at - CHUNK_HEADER : CHUNK_HEADER))
        return false;
    const struct chunk_header *last = header_at(chunks, end - CHUNK_HEADER, true);
    *piece = (struct piece){at, end, PIECE_FENCE};
    return last && last->head == ((is_threads ? 0 : CHUNK_HEADER) | PREVIOUS_IN_USE);
}

static bool is_a_top_now(struct chunks *chunks, uint64_t at)
{
    const struct heaps *heaps = chunks->heaps;
    const struct arena *arena = &heaps->arenas.items[chunks->heap->arena];
    const struct arena *end = arena + 1;
    uint64_t top;

    // The main arenas come last, and scattered pieces may be any one's.
    if (chunks->heap->kind == HEAP_SCATTERED) {
        end = heaps->arenas.items + heaps->arenas.count;
        while (arena > heaps->arenas.items && arena[-1].is_main)
            arena--;
    }
    for (; arena < end; arena++)
        if (spend_load(chunks) && space_read(heaps->space, arena->tail, &top, sizeof top) &&
            top == at)
            return true;
    return false;
}

// The rest of a heap is the top's, even if it has shrunk since the residency was read. A lead is
// not trusted for its size alone: a block that was cut from the top may still hold an old top's
// header.
static bool read_top(struct chunks *chunks, uint64_t at, uint64_t head, bool is_lead,
                     struct piece *piece)
{
    const struct heap *heap = chunks->heap;
    bool is_scattered = heap->kind == HEAP_SCATTERED;
    uint64_t end = at + chunk_size(head);

    if ((head & CHUNK_FLAGS) != PREVIOUS_IN_USE || end & (chunks->heaps->page_size - 1))
        return false;
    *piece = (struct piece){at, is_scattered ? MIN(end, heap->end) : heap->range.end, PIECE_TOP};
    return (end == heap->end && !is_lead) || at == chunks->top || is_a_top_now(chunks, at);
}

static inline bool read_piece(struct chunks *chunks, uint64_t at, bool is_lead, struct piece *piece)
{
    bool is_scattered = chunks->heap->kind == HEAP_SCATTERED;

    // Whatever has been cut from the top since is newer than the residency and the samples.
    if (at == chunks->top && !is_scattered) {
        *piece = (struct piece){at, chunks->heap->range.end, PIECE_TOP};
        return true;
    }

    const struct chunk_header *header = header_at(chunks, at, is_lead);
    if (!header || !is_plausible(header->head))
        return false;
    uint64_t head = header->head;

    // A scattered top may end where an older stretch starts, and so look like a chunk in use.
    if (is_scattered && read_top(chunks, at, head, is_lead, piece))
        return true;
    return read_chunk(chunks, at, head, is_lead, piece) || read_fence(chunks, at, head, piece) ||
           (!is_scattered && read_top(chunks, at, head, is_lead, piece));
}

static bool leads_on(struct chunks *chunks, uint64_t at)
{
    struct piece piece;

    for (int count = 0; count < CHUNKS_TO_RESUME; count++, at = piece.end) {
        if (!read_piece(chunks, at, true, &piece))
            return false;
        if (piece.kind == PIECE_TOP || piece.kind == PIECE_FENCE)
            break;
    }
    return true;
}

// Nothing ever writes the first word of a stretch.
static bool may_start_stretch(const struct chunk_header *header)
{
    return header->previous_size == 0 && (header->head & CHUNK_FLAGS) == PREVIOUS_IN_USE;
}

// The next place before `end` from which the walk can go on, or `end`.
static uint64_t find_chunk(struct chunks *chunks, uint64_t at, uint64_t end)
{
    const struct heaps *heaps = chunks->heaps;
    bool is_by_page = chunks->is_outside && chunks->heap->kind == HEAP_SCATTERED;

    while (at < end) {
        const struct chunk_header *header = header_at(chunks, at, false);
        if (header && is_plausible(header->head) &&
            (!chunks->is_outside || may_start_stretch(header)) && leads_on(chunks, at))
            return at;
        if (header && !is_by_page)
            at += CHUNK_ALIGNMENT;
        else
            at = space_next_resident(heaps->space, align_up(at + 1, heaps->page_size), end);
    }
    return end;
}

static bool read_again(struct chunks *chunks, struct piece *piece)
{
    if (!spend_load(chunks))
        return false;
    window_forget(&chunks->ahead);
    window_forget(&chunks->aside);
    return read_piece(chunks, chunks->at, false, piece);
}

// Where the end of a stretch is not known, a gap is malloc's only if chunks soon follow it.
static struct piece skip_gap(struct chunks *chunks)
{
    const struct heap *heap = chunks->heap;
    uint64_t at = chunks->at;

    if (heap->kind != HEAP_SCATTERED) {
        uint64_t end = chunks->top > at && chunks->top % CHUNK_ALIGNMENT == 0
                           ? MIN(chunks->top, heap->end)
                           : heap->end;
        return (struct piece){at, find_chunk(chunks, at + CHUNK_ALIGNMENT, end), PIECE_UNWALKED};
    }

    uint64_t reach = MIN(heap->end, align_up(at + 1, MOST_SCATTERED_GAP));
    uint64_t end = find_chunk(chunks, at + CHUNK_ALIGNMENT, reach);
    chunks->is_outside = end == reach;
    return (struct piece){at, end, chunks->is_outside ? PIECE_FOREIGN : PIECE_UNWALKED};
}

static bool skip_foreign(struct chunks *chunks, struct piece *piece)
{
    *piece = (struct piece){chunks->at, find_chunk(chunks, chunks->at, chunks->heap->end),
                            PIECE_FOREIGN};
    chunks->is_outside = false;
    return piece->end > piece->start;
}

static struct piece next_piece(struct chunks *chunks)
{
    const struct heap *heap = chunks->heap;
    struct piece piece;

    if (chunks->at < heap->first)
        return (struct piece){chunks->at, heap->first, PIECE_HEADER};
    if (chunks->at >= heap->end) // a thread's heap has shrunk
        return (struct piece){chunks->at, heap->range.end, PIECE_TOP};
    if (chunks->is_outside && skip_foreign(chunks, &piece))
        return piece;
    if (!read_piece(chunks, chunks->at, false, &piece) && !read_again(chunks, &piece))
        return skip_gap(chunks);
    chunks->is_outside = piece.kind == PIECE_FENCE || piece.kind == PIECE_TOP;
    return piece;
}

bool chunks_next(struct chunks *chunks, struct piece *piece)
{
    if (chunks->at >= chunks->heap->range.end)
        return false;
    *piece = next_piece(chunks);
    chunks->at = piece->end;
    return true;
}
