// Writes to the process's code, and finds room for more beside it.
//
// A page is made writable for the moment if it can be. Where a policy forbids that, the kernel
// writes to it through /proc/self/mem. Only one thread may be in here at a time.
#pragma once

#include "client/loader/module.h"
#include "common/detour.h"

// Room for `size` bytes of code that a jump from `module` can reach, or 0. It is never given back.
uintptr_t code_reserve(const struct loaded_module *module, size_t size);

// For code that no thread can reach yet. It must lie in one page.
bool code_write(uintptr_t address, const void *bytes, size_t size);

// For code that threads may be running. It does nothing, and succeeds, if the bytes that it would
// undo are not there.
bool code_change(const struct code_word *change, bool is_undone);
