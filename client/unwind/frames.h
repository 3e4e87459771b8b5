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

struct frame {
    _Atomic uint64_t key; // released after the rest is written; 0 in an empty entry
    uint32_t number;
    struct rule rule;
};

// A table that has been outgrown is never unmapped, since a walk may still be reading it.
struct frame_table {
    uint64_t mask;
    _Alignas(sizeof(struct frame)) struct frame entries[];
};

// Released when it is replaced, acquired by frames_table().
extern HIDDEN struct frame_table *_Atomic frame_table;

static inline const struct frame_table *frames_table(void)
{
    return atomic_load_explicit(&frame_table, memory_order_acquire);
}

static inline uint64_t frames_hash(uint64_t key)
{
    return key * 0x61c88647 >> 24;
}

// The entry for a key, or NULL. A return address is its own key in a permanent module.
static inline const struct frame *frames_look_up(const struct frame_table *table, uint64_t key)
{
    for (uint64_t index = frames_hash(key);; index++) {
        const struct frame *frame = &table->entries[index & table->mask];
        uint64_t found = atomic_load_explicit(&frame->key, memory_order_acquire);
        if (found == 0)
            return NULL;
        if (likely(found == key))
            return frame;
    }
}

// Finds the frame of any return address, and learns it if need be. `module` is the last one that
// this walk identified, or NULL. Returns NULL if the address is not code, or there is no room.
const struct frame *frames_find(uintptr_t return_address, const struct module **module);

// The same, for an unwinder job.
const struct frame *frames_learn(uintptr_t return_address);
