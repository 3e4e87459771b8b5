// The blocks in threads' caches. The program has freed them or not yet asked for them, but their
// extents show them in use.
//
// Each arena has a ring of its threads' caches, unless jemalloc was built without statistics.
#pragma once

#include "daemon/inspect/jemalloc/leaf.h"

// It is only a claim, until an extent is seen to have a block of that class in use there.
struct cached_block {
    uint64_t address : 56;
    uint64_t size_class : 8;
};

typedef ARRAY(struct cached_block) cached_list;

// They come in the order of their addresses. Beyond the first two million, none is listed.
void tcaches_read(struct reader *reader, const base_list *bases, unsigned page_shift,
                  cached_list *blocks);
