// Operations on the sampled blocks of the session. With no session they do nothing.
//
// Each takes the lock of the block's shard, updates the live set and sends the record, so the
// daemon sees one order of events for a block, and never half a record. blocks.c has those that
// malloc and free need, and blocks_in_bulk.c those of arenas, collectors and mappings.
#pragma once

#include <heaptap/heaptap.h>

#include "client/loader/guard.h"
#include "client/unwind/stack.h"

struct sample {
    uint64_t id, size;
    uint64_t own_size; // with SAMPLE_SIZED
    const struct stack
        *stack;       // its frames are those of a `struct record_sample`, in a scratch buffer
    uint32_t session; // the number of the one in which it was drawn
    uint32_t heap, tag;
    uint8_t flags, widening;
};

// Gives a sample its slot and time, and sends it. False if it could not be sent, or if its session
// is over: the next may sample the heap differently, or not at all.
//
// The thread must not be locking already, and must have a guard that calls blocks_abandon_add().
bool blocks_add(const struct sample *sample);
bool blocks_add_malloc(const struct sample *sample);
void blocks_abandon_add(void);
void blocks_count_lost_sample(uint32_t heap, uint64_t bytes, uint32_t number);

// Call it before the block can be reused.
void blocks_free(uint32_t heap, uint64_t id);
void blocks_free_malloc(const void *block);

// A free in two steps, for realloc(), which may fail after the block's address could be reused.
struct detached {
    uint32_t session : 24; // 0 if the block was not sampled
    uint32_t shard : 8;
    uint32_t slot;
};

struct detached blocks_detach(uint32_t heap, uint64_t id);
void blocks_settle(uint32_t heap, struct detached block, bool is_freed);

// As in <heaptap/heaptap.h>.
void blocks_retag(uint32_t heap, uint64_t id, heaptap_tag tag);
void blocks_move(uint32_t heap, uint64_t from, uint64_t to);
void blocks_free_range(uint32_t heap, uint64_t first, uint64_t last);
int blocks_sweep(uint32_t heap, bool (*fate)(void *data, uint64_t *id), void *data);

// Mappings can lose any part of themselves, so every one is recorded, whatever the interval. For
// HEAP_MMAP, hold this lock from before a call that maps or unmaps until it has been reported, so
// that no other thread's call can reuse an address in between.
bool blocks_lock_mappings(struct guard *guard);
void blocks_unlock_mappings(const struct guard *guard);

void blocks_unmap(uintptr_t start, size_t length);
bool blocks_is_mapped(uintptr_t address); // in HEAP_MMAP
