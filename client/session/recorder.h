// The slow paths of a report: judging an allocation that the fast path could not pass, and putting
// a sample together. The stack is unwound with no lock held.
#pragma once

#include <stdbool.h>

#include "client/unwind/stack.h"

// Whether an allocation is a sample, and what it was drawn with.
struct verdict {
    bool is_sampled;
    uint8_t flags; // of enum sample_flag
    uint8_t widening;
    uint32_t session;
};

// For a block that sampler_passes_bytes() did not pass, or was not asked about since the epoch
// had changed.
struct verdict recorder_judge_malloc(uint64_t size);

// For a block of any other heap.
struct verdict recorder_judge(uint32_t heap, uint64_t size);

// For a sample that the caller has picked and weighted.
struct verdict recorder_judge_weighted(uint32_t heap);

// Records a sample, or counts it as lost. `details` may be NULL.
void recorder_allocate(uint32_t heap, uint64_t id, uint64_t size, struct verdict verdict,
                       struct origin origin, const struct heaptap_details *details);

// The same for malloc, in fewer instructions.
void recorder_allocate_malloc(void *block, uint64_t size, struct verdict verdict,
                              struct origin origin);
