// The test that lets most of a program's reports go no further.
#pragma once

#include "client/session/heaps.h"
#include "client/session/presence.h"
#include "client/session/sampler.h"

// True if a block is surely no sample at this rate. It takes no lock, system call or atomic write.
// Nothing passes in a copy of the library that forwards.
static inline __attribute__((always_inline)) bool fast_path_passes_at(uint64_t rate, uint64_t size)
{
    return likely(presence_is_unchanged()) &&
           sampler_surely_passes(&this_thread.shared_countdown, size, rate);
}

// The same for a public id. Those of exact heaps never pass.
static inline __attribute__((always_inline)) bool fast_path_passes(uint32_t id, uint64_t size)
{
    return fast_path_passes_at(heaps_quick_rate(id), size);
}
