// The rule cache: for each return address, its number in the journal and its unwind rule.
//
// It is an open-addressed table that is read with no lock and only added to, under the unwinder's
// lock. The key is the return address. In a module that can be unloaded it also holds the module's
// number, so a walk finds such a frame only after it has checked which module is there now.
#pragma once

#include <stdatomic.h>

#include "client/core/system.h"
#include "client/unwind/modules.h"
#include "client/unwind/rule.h"

// Set in the stored key of any rule but RULE_PLAIN, so that one comparison tests for both.
#define KEY_NOT_PLAIN (UINT64_C(1) << 63)

struct frame {
    _Atomic uint64_t key; // released after the rest is written; 0 in an empty entry
    uint32_t number;
    struct rule rule;
};

// A table that has been outgrown is never unmapped, since a walk may still be reading it.
struct frame_table {
    uint64_t mask; // of an offset in bytes into `entries`
    _Alignas(sizeof(struct frame)) struct frame entries[];
};

// Released when it is replaced, acquired by frames_table().
extern HIDDEN struct frame_table *_Atomic frame_table;

static inline const struct frame_table *frames_table(void)
{
    return atomic_load_explicit(&frame_table, memory_order_acquire);
}

// The search for a key starts at this offset, and goes on one entry at a time.
static inline uint64_t frames_hash(uint64_t key)
{
    return key * 0x61c88647 >> 20;
}

static inline struct frame *frames_at(const struct frame_table *table, uint64_t mask,
                                      uint64_t offset)
{
    return (struct frame *)((const char *)table->entries + (offset & mask));
}

// The entry for a key, or NULL. A return address is its own key in a permanent module. The first
// entry is never used, and has a key, so that a search for 0 does not take it for its own.
static inline const struct frame *frames_look_up(const struct frame_table *table, uint64_t key)
{
    for (uint64_t offset = frames_hash(key);; offset += sizeof(struct frame)) {
        const struct frame *frame = frames_at(table, table->mask, offset);
        uint64_t found = atomic_load_explicit(&frame->key, memory_order_acquire);
        if (found == 0 || (found & ~KEY_NOT_PLAIN) == key)
            return found ? frame : NULL;
    }
}

// Finds the frame of any return address, and learns it if need be. `module` is the last one that
// this walk identified, or NULL. Returns NULL if the address is not code, or there is no room.
const struct frame *frames_find(uintptr_t return_address, const struct module **module);

// The same, for an unwinder job.
const struct frame *frames_learn(uintptr_t return_address);
