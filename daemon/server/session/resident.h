// Measures how much memory a client has resident, and how much of that is the profiler's.
#pragma once

#include "common/ring.h"
#include "daemon/process/pagemap.h"
#include "daemon/process/rights.h"
#include "daemon/profile/profile.h"

// What was found by the measurements that are too dear to make each time. It starts zeroed.
struct resident_gauge {
    struct resident_bytes own;
    uint64_t rss_with_own; // the RSS when `own` was measured
    uint64_t pss, rss_with_pss;
    uint64_t next_pss; // on the monotonic clock
};

// Also raises the peaks in `process`. The sizes are 0 if the process has gone.
struct snapshot_rss resident_measure(struct resident_gauge *gauge,
                                     const struct own_mappings *mappings,
                                     const struct rights *owner, struct profile_process *process);

// Measures the PSS, unless that was done too lately. It matters only to sums over processes.
void resident_measure_share(struct resident_gauge *gauge, pid_t pid, size_t process_count);
