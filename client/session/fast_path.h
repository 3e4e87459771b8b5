// The test that lets most of a program's reports go no further.
#pragma once

#include "client/session/heaps.h"
#include "client/session/presence.h"
#include "client/session/sampler.h"

// True if a block of an ordinary heap is surely no sample. It takes no lock, system call or atomic
// write. Exact heaps' ids never pass, nor does anything in a copy of the library that forwards.
static inline __attribute__((always_inline)) bool fast_path_passes(uint32_t heap, uint64_t size)
{
    return likely(heap <= LAST_PROGRAM_HEAP) && likely(presence_is_unchanged()) &&
           sampler_surely_passes(&this_thread.shared_countdown, size, heaps_rate(heap));
}
