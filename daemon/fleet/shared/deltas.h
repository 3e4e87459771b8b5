// Remembers the figures of sites from one profile, so that a later one can be given as a change.
// The profiles number their sites differently, so a site is known by a hash of what it is.
#pragma once

#include "daemon/report/export/pprof.h"

typedef ARRAY(struct pprof_sample) sample_list;

struct delta_base_entry {
    uint64_t key;
    struct pprof_sample figures;
};

// A zeroed one is empty.
struct delta_base {
    ARRAY(struct delta_base_entry) entries;
    struct table index;
};

// Appends the totals of the sites in the heaps that are picked, or in all if `is_picked` is NULL.
// A process that has ended has nothing in use. A block that forked processes have in common is in
// use only in the oldest of them, unless `with_shared`.
void samples_gather(sample_list *samples, const struct profile *profile, const bool *is_picked,
                    bool with_shared);

// Subtracts the base from the samples, and makes their old values the new base. The bytes and
// blocks allocated never come out negative, and a block that changed its tag is not counted again.
void delta_base_advance(struct delta_base *base, const struct profile *profile,
                        sample_list *samples, bool subtracts_inuse);

void delta_base_free(struct delta_base *base);

static inline void sample_add(struct pprof_sample *sum, const struct pprof_sample *part)
{
    sum->allocated_bytes += part->allocated_bytes;
    sum->allocated_blocks += part->allocated_blocks;
    sum->inuse_bytes += part->inuse_bytes;
    sum->inuse_blocks += part->inuse_blocks;
}

static inline bool sample_is_empty(const struct pprof_sample *sample)
{
    return sample->allocated_bytes == 0 && sample->allocated_blocks == 0 &&
           sample->inuse_bytes == 0 && sample->inuse_blocks == 0;
}
