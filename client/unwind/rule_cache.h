// The rule cache: for each return address, its number in the journal and its unwind rule.
//
// It is an open-addressed table that is read with no lock and only added to, under the unwinder's
// lock. The key is the return address. In a module that can be unloaded it also holds the module's
// number, so a walk finds such a frame only after it has checked which module is there now.
#pragma once

#include <stdatomic.h>

#include "client/base/system.h"
#include "client/unwind/modules.h"
#include "client/unwind/rule.h"

enum { KEY_ADDRESS_BITS = 48 };

// Set in the stored key of any rule but RULE_PLAIN, so that one comparison tests for both.
#define KEY_NOT_PLAIN (UINT64_C(1) << 63)

struct frame {
    _Atomic uint64_t key; // released after the rest is written; 0 in an empty entry
    uint32_t number;
    struct rule rule;
};

// A table that has been outgrown is never unmapped, since a walk may still be reading it.
struct rule_cache {
    uint64_t mask; // of a position: twice an index into `entries`
    _Alignas(sizeof(struct frame)) struct frame entries[];
};

// Released when it is replaced, acquired by rule_cache_current().
extern HIDDEN struct rule_cache *_Atomic rule_cache;

static inline const struct rule_cache *rule_cache_current(void)
{
    return atomic_load_explicit(&rule_cache, memory_order_acquire);
}

// Each step of a walk waits for the entry of the one before, so an entry must be quick to find.
// The low bits of return addresses are varied enough to be positions as they are.
enum { POSITION_STEP = 2 };

// The search for a key starts at this position, and goes on one entry at a time.
static inline uint64_t rule_cache_position(uint64_t key)
{
    return key + (key >> KEY_ADDRESS_BITS) * 0x61c88647;
}

static inline struct frame *rule_cache_at(const struct rule_cache *table, uint64_t mask,
                                          uint64_t position)
{
    return (struct frame *)((const char *)table->entries +
                            (position & mask) * (sizeof(struct frame) / POSITION_STEP));
}

// The entry for a key, or NULL. A return address is its own key in a permanent module. The first
// entry is never used, and has a key, so that a search for 0 does not take it for its own.
static inline const struct frame *rule_cache_look_up(const struct rule_cache *table, uint64_t key)
{
    for (uint64_t position = rule_cache_position(key);; position += POSITION_STEP) {
        const struct frame *frame = rule_cache_at(table, table->mask, position);
        uint64_t found = atomic_load_explicit(&frame->key, memory_order_acquire);
        if (found == 0 || (found & ~KEY_NOT_PLAIN) == key)
            return found ? frame : NULL;
    }
}

// The frame of a return address in any module, or NULL if it has not been learned. `module` is the
// last one that this walk identified, or NULL.
const struct frame *rule_cache_recall(uintptr_t return_address, const struct module **module);

// The same, but learns it if need be. NULL if the address is not code, or there is no room.
const struct frame *rule_cache_find(uintptr_t return_address, const struct module **module);

// The same, for an unwinder job.
const struct frame *rule_cache_learn(uintptr_t return_address);
