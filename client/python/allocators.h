// Hooks on Python's three allocators. Sessions get the blocks of PyMem_Malloc() and
// PyObject_Malloc(); PyMem_RawMalloc() is malloc, and has its heap. Traces get all three.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Returns the heap for allocators_hook(), or 0.
uint32_t allocators_register_heap(void);

// It needs no GIL. Hooks that are in already stay as they are. `on_countdown`, unless NULL, is
// called with the GIL at each sample, and at least every HEAPTAP_COUNTDOWN_MOST bytes of a thread.
void allocators_hook(uint32_t heap, void (*on_countdown)(void));

// Call it with the GIL, once tracing has started or stopped.
void allocators_follow_traces(void);

// Call it with the GIL, or after a shutdown. Hooks that have another tool's on top of them stay,
// unless that is tracemalloc.
void allocators_unhook(void);
