// Hooks on Python's three allocators. Sessions get the blocks of PyMem_Malloc() and
// PyObject_Malloc(); PyMem_RawMalloc() is malloc, and has its heap. Traces get all three.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Call it with the GIL. Hooks that are in already stay as they are.
void allocators_hook(uint32_t heap, bool is_tracemalloc_running);

// For after a shutdown, since starting Python again may drop the hooks unseen. Those that have
// another's on top of them stay.
void allocators_unhook(void);
