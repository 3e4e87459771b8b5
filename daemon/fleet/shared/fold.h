// Writes a pprof file within Pyroscope's limits on samples, bytes and series. Every total is kept.
//
// Pids and threads are left out, since each set of labels is a series. The smallest stacks of each
// heap become one called `other`, and so do the tags that have no place in the quota.
#pragma once

#include "daemon/base/memory.h"
#include "daemon/fleet/shared/tag_quota.h"

// Before compression. Pyroscope takes 4 MiB in a profile, but its rate limit never lets more than
// 2 MiB through at once, and that only while nobody else is sending.
enum { FOLD_MOST_BYTES = 1536 << 10 };

struct fold_limits {
    size_t most_bytes;
    tag_quota *tags;
    uint64_t owner; // in the quota
};

// Fills `file`, which is closed afterwards, and whose bytes the caller frees after a failure too.
// It adds a string and a stack to the profile. Returns 0 or a negative errno.
int fold_write(struct memory_stream *file, struct profile *profile,
               const struct pprof_content *content, struct fold_limits limits);

// The size of such a file before compression.
size_t fold_unpacked_size(const struct memory_stream *file);
