// Hooks on Python's three allocators. Sessions get the blocks of PyMem_Malloc() and
// PyObject_Malloc(); PyMem_RawMalloc() is malloc, and has its heap. Traces get all three.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Call it once, with the GIL. The hooks are never removed, since others may be put on top of them.
void allocators_hook(uint32_t heap, bool is_tracemalloc_running);
