// The executable and its libraries, numbered from 1 as stacks first pass through them.
//
// A library that was loaded after start-up may be unloaded, and another put at its address. So
// such a module is identified afresh in every walk, and has a number of its own.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/record.h"

struct module {
    uintptr_t start, end;
    const void *unwind_table;
    uint32_t number;
    bool is_permanent;
    bool is_deleted; // its file is gone, or has been replaced

    // What tells it from another module with the same extent.
    const uint8_t *build_id_address; // NULL unless it lies in the first page
    uint32_t build_id_size;
    uint8_t build_id[MAX_BUILD_ID_SIZE];
    uint64_t fingerprint; // when there is no such build id

    const struct module *next; // with the same hash
};

// Stands for code that is in no module. Its number is 0.
extern const struct module GENERATED_CODE;

// Returns the module that is at `address` now, or NULL if it has no number yet. Takes no lock.
const struct module *modules_find(uintptr_t address);

// The same, but numbers the module if need be. NULL if there is no room. Needs the unwinder's lock.
const struct module *modules_add(uintptr_t address);
