// Follows pointers through another process's blocks, with no copy of them.
//
// Any aligned word that points into a block counts, whatever tag its top bits hold. Blocks wait by
// the bucket, so that one system call reads many.
#pragma once

#include "daemon/leaks/block_map.h"

// Gives the root that the word at an address belongs to. It is asked only about words that are the
// first to reach a block.
struct root_namer {
    uint16_t (*name)(void *context, uint64_t address);
    void *context;
};

// The space and the map must outlive it.
struct marker *marker_create(struct space *space, struct block_map *map);
void marker_destroy(struct marker *marker);

// These note the blocks that roots point to. The first returns false if a page could not be read.
bool marker_add_range(struct marker *marker, struct range range, struct root_namer namer);
void marker_add_words(struct marker *marker, uint64_t address, const uint64_t *words, size_t count,
                      struct root_namer namer);

// The same for machine code, which has pointers at any offset.
void marker_add_code(struct marker *marker, uint64_t address, const void *bytes, size_t size,
                     struct root_namer namer);

// Marks all that those lead to as held.
void marker_spread(struct marker *marker);

// Takes the stack pointer of a `ucontext_t` that it has come across. Returns 0 if there are no
// more.
uint64_t marker_take_saved_stack(struct marker *marker);

// Marks the rest as lost. Of a ring of lost blocks, one is lost and the others are lost with it.
void marker_sort_the_lost(struct marker *marker);

// Whether all that a held block had resident could be read.
bool marker_has_read_all(const struct marker *marker);
