// Base blocks: the mappings from which jemalloc carves all of its own records.
//
// Each starts on a 2 MiB boundary, with a header whose flags never change. They show that jemalloc
// is there at all, and how it was built.
#pragma once

#include "daemon/inspect/jemalloc/reader.h"

// Versions that lay out the records alike share a value.
enum version { VERSION_5_1_AND_5_2, VERSION_5_3 };

struct build {
    enum version version;
    unsigned quantum;     // 8 or 16
    unsigned class_count; // which is also the class of an extent that is not in use
};

// Where the flags of an extent record have the size class, of 8 bits. The state lies just below it,
// and the count of free slots just above.
static inline unsigned build_class_shift(struct build build)
{
    return build.version == VERSION_5_3 ? 20 : 18;
}

// For a class below `class_count`.
uint64_t build_class_size(struct build build, unsigned size_class);

struct base_block {
    uint64_t start, end;
    struct build build;
    bool is_first; // of its arena, so it has the arena's own record
};

typedef ARRAY(struct base_block) base_list;

// They come in order, and do not overlap. It reads once for each 2 MiB that starts resident.
void bases_find(struct reader *reader, base_list *bases);

// The one that holds an address, or NULL.
const struct base_block *bases_at(const base_list *bases, uint64_t address);

// jemalloc takes its memory from no other kind.
static inline bool is_anonymous(const struct mapping *mapping)
{
    return !mapping->is_shared && mapping->inode == 0;
}
