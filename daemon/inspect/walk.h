// Walks of an allocator's own records, from outside the process.
//
// A walk streams, so its memory does not grow with the heap, and its work is bounded by the
// process's resident size whatever it reads. One that does not recognise the allocator says so. It
// never guesses.
#pragma once

#include "daemon/inspect/space.h"

// A block that was sampled, and may have been freed since.
struct probe {
    uint64_t address, size; // as the program has it

    // Set by the walk that finds a live block there.
    uint64_t footprint; // the resident bytes of its chunk or slot, header and all
    float pinned;       // the resident free bytes that it keeps from being released or merged
    bool is_found;
    uint32_t sample; // the caller's
};

// All figures are resident bytes. The first six add up to those of `ranges`.
struct heap_walk {
    uint64_t used;     // the footprints of all live blocks
    uint64_t pinned;   // what `pinned` would add up to over all live blocks
    uint64_t unpinned; // free, and kept by the allocator's own choice: an arena's top, dirty pages
    uint64_t cached;   // freed into a cache that looks used from the heap
    uint64_t metadata;
    uint64_t unwalked; // it was changing, or made no sense

    // As in `struct account_figures`.
    uint64_t releasable, freed_in_other_arenas;
    uint32_t arenas;

    range_list ranges; // that the allocator owns, in order; the caller frees them
};

enum visited {
    VISITED_BLOCK,    // a live one: the program's address for it, and its usable size
    VISITED_UNWALKED, // it may hold live blocks
    VISITED_ARENA,    // in a module's data; its pointers into the heap are the allocator's own
};

// It is told of the arenas first, and then of the rest in the order of their addresses.
struct walk_visitor {
    void (*visit)(void *context, enum visited what, uint64_t address, uint64_t size);
    void *context;
};

struct walk_request {
    struct space *space;
    const range_list *taken; // in order: known to be someone else's
    struct probe *probes;    // in the order of their addresses
    size_t probe_count;

    // Or NULL. Only glibc_walk() calls it. To be sure of each block it then walks twice, and keeps
    // 8 bytes for each cached chunk.
    const struct walk_visitor *visitor;
};

// Each returns false, having set nothing, if the process has no such allocator that it knows.
bool glibc_walk(const struct walk_request *request, struct heap_walk *walk);
bool jemalloc_walk(const struct walk_request *request, struct heap_walk *walk);
