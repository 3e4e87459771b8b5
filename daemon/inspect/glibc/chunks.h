// Cuts an arena's heap into pieces, in order and with no gaps, by following its chunks' sizes.
#pragma once

#include "daemon/inspect/glibc/heaps.h"
#include "daemon/inspect/glibc/window.h"

enum piece_kind {
    PIECE_USED, // a chunk that is live, or in a cache
    PIECE_FREE,
    PIECE_TOP,
    PIECE_HEADER, // a heap's, with any arena in it
    PIECE_FENCE,  // the dummy chunks that close a stretch which could not grow
    PIECE_UNWALKED,
    PIECE_FOREIGN, // not malloc's
};

struct piece {
    uint64_t start, end;
    enum piece_kind kind;
};

struct chunks {
    const struct heaps *heaps;
    struct window ahead; // which the walk moves through
    struct window aside; // for everything else

    const struct heap *heap;
    uint64_t top;
    uint64_t at;
    bool is_outside;      // the next chunk, if any, is the first of a stretch
    uint64_t spare_loads; // for second tries, and for leads that go far
};

struct chunks chunks_open(const struct heaps *heaps);
void chunks_close(struct chunks *chunks);

void chunks_start(struct chunks *chunks, const struct heap *heap);
bool chunks_next(struct chunks *chunks, struct piece *piece);

// The start of the block in the last piece, as window_at() gives it.
static inline const void *chunks_block(struct chunks *chunks, const struct piece *piece,
                                       size_t size)
{
    const void *bytes = window_peek(&chunks->ahead, piece->start + CHUNK_HEADER, size);

    return bytes ? bytes : window_at(&chunks->aside, piece->start + CHUNK_HEADER, size);
}
