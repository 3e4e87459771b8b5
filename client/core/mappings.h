// The heap of the program's anonymous mappings. Unlike other blocks, a mapping can lose any part of
// itself, so this heap records every one, whatever the interval.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "client/unwind/stack.h"

// Call it before a call that maps or unmaps. If it returns true, report what the call did, and then
// call mappings_end(). In between no other thread's call can reuse an address.
bool mappings_begin(void);
void mappings_end(void);

void mappings_add(uintptr_t start, size_t length, struct origin origin);

void mappings_remove(uintptr_t start, size_t length);
bool mappings_include(uintptr_t address);
