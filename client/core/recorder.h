// The slow paths of a report: judging an allocation that the fast path could not pass, and
// recording samples and their frees.
//
// A sample is unwound with no lock. Then, under the session's lock, the live set is updated and the
// record is sent, so the daemon sees one order of events and never half a record.
#pragma once

#include <stdbool.h>

#include "client/unwind/stack.h"

// Whether an allocation is a sample, and what it was drawn with.
struct verdict {
    bool is_sampled;
    uint8_t flags; // of enum sample_flag
    uint32_t widening;
    uint64_t session;
};

// For a block that sampler_passes_bytes() did not pass, or was not asked about since the epoch
// had changed.
struct verdict recorder_judge_malloc(uint64_t size);

// For a block of any other heap.
struct verdict recorder_judge(uint32_t heap, uint64_t size);

// For a sample that the caller has picked and weighted.
struct verdict recorder_judge_weighted(uint32_t heap);

// Records a sample, or counts it as lost. `details` may be NULL.
void recorder_allocate_with(uint32_t heap, uint64_t id, uint64_t size, struct verdict verdict,
                            struct origin origin, const struct heaptap_details *details);

static inline void recorder_allocate(uint32_t heap, uint64_t id, uint64_t size,
                                     struct verdict verdict, struct origin origin)
{
    recorder_allocate_with(heap, id, size, verdict, origin, NULL);
}

// Sends any other record, if a session is profiling `heap`; 0 stands for any session.
bool recorder_send(uint32_t heap, const struct record_header *record);

// Records a free, if the block was sampled. Call it before the block can be reused.
void recorder_free(uint32_t heap, uint64_t id);

// A free in two steps, for realloc(), which may fail after the block's address could be reused.
struct detached {
    uint64_t session; // 0 if the block was not sampled
    uint32_t slot;
    uint32_t heap;
};

struct detached recorder_detach(uint32_t heap, uint64_t id);
void recorder_settle(struct detached block, bool is_freed);

// For those who free blocks in other ways. If recorder_lock() fails there is no session, or it has
// counted a lost free. The session may have ended by the time that it succeeds.
bool recorder_lock(uint32_t heap);
void recorder_record_free(uint32_t slot); // a detached block's; needs the lock
void recorder_lose_free(uint32_t heap);
