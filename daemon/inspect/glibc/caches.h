// The chunks that were freed into a fastbin or a thread's tcache. From the heap they look used, and
// only the caches' lists say otherwise.
//
// A fastbin can hold gigabytes in no order, and each link may then cost a system call. Unless it
// must be exact, a list is followed only so far, and its other chunks are told by their links: see
// CHUNK_SEEMS_IN_FASTBIN.
#pragma once

#include "daemon/inspect/glibc/chunks.h"

enum chunk_use {
    CHUNK_LIVE,
    CHUNK_IN_TCACHE,
    CHUNK_IN_FASTBIN,

    // Its bin was not followed to the end, and it starts with a link to a chunk of its own size. Of
    // very many such links only a sample is checked. A live block passes for one if it came from
    // that bin and the program has yet to write its first word.
    CHUNK_SEEMS_IN_FASTBIN,

    // Likewise, where the sample has met the program's own pointers too. The total of these is
    // right, but not which they are.
    CHUNK_COUNTS_AS_CACHED,
};

// It follows the fastbins, and the tcaches at the start of each arena.
struct caches;
struct caches *caches_open(const struct heaps *heaps, struct chunks *chunks, bool must_be_exact);
void caches_close(struct caches *caches);

// A walk asks this of each used piece in turn. Other tcaches are found meanwhile.
enum chunk_use caches_judge(struct caches *caches, struct chunks *chunks,
                            const struct piece *piece);

// The chunks of those other tcaches, which the walk was told were live.
const range_list *caches_late(const struct caches *caches);

// Prepares for a second walk, which will be told the truth about them.
void caches_rewind(struct caches *caches);
