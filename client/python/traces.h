// The engine of heaptap.tracemalloc: live blocks and their Python stacks, in an exact heap that
// sessions do not see. Starting, stopping and whatever returns an object need the GIL.
#pragma once

#include "client/python/interpreter.h"

#include <heaptap/heaptap.h>
#include <stdatomic.h>

#include "client/base/clock.h"

// The domain of Python's own blocks.
enum { OWN_DOMAIN = 0 };

// 0 while tracing is off, and 1 when it is exact. Released once the heap is ready.
extern HIDDEN _Atomic uint64_t traces_interval;

// While it is above 0, this thread's new blocks are not traced.
extern HIDDEN THREAD_LOCAL uint32_t traces_pauses;

static inline bool traces_are_on(void)
{
    return atomic_load_explicit(&traces_interval, memory_order_acquire) != 0;
}

// One id for an address in a domain. In Python's own domain, it is the address.
static inline uint64_t traces_id(unsigned domain, uintptr_t address)
{
    return address ^ domain * 0x9e3779b97f4a7c15;
}

// False if there is no room for another heap. It does nothing if tracing is on.
bool traces_start(uint32_t frame_limit, uint64_t interval);
void traces_stop(void);

// Exact tracing for sites.h, which needs tracing to be off. Until it stops, the functions that
// return stacks have no use. A forked child does not go on with it. The limit is the
// standard tracemalloc's, or 0 if that is off.
bool traces_start_by_site(uint32_t standard_frame_limit);
bool traces_are_by_site(void);

void traces_clear(void);
void traces_reset_peak(void);
uint32_t traces_frame_limit(void);
struct heaptap_totals traces_totals(void);

// These three are for when tracing is on. Adding returns false if there is no memory.
bool traces_add(unsigned domain, uintptr_t address, size_t size, bool holds_gil);

// Returns whether the block was traced, and then sets `removed` unless that is NULL.
bool traces_remove(uint64_t id, struct heaptap_block *removed);
void traces_put_back(const struct heaptap_block *removed);

// A tuple of (file, line), innermost first, or None.
PyObject *traces_traceback(unsigned domain, uintptr_t address);

// A list of (domain, size, traceback, depth of the whole stack), as tracemalloc.Snapshot takes it.
PyObject *traces_list(void);
