// The parts of resident memory over time.
#pragma once

#include "daemon/analysis/select/query.h"
#include "daemon/profile/profile.h"

// The sum of the latest accounts of the processes that were running.
struct resident_point {
    uint64_t time;
    uint64_t parts[PART_COUNT], total, swapped;
    uint32_t processes; // with more than one, shared pages count once, as in PSS
};

typedef ARRAY(struct resident_point) resident_timeline;

enum { RESIDENT_MOST_POINTS = 500 };

// Of the query's processes, up to its moment, the oldest first. There is a point for each account,
// and for the end of each process but the last. Of too many that are close together, the highest
// is kept. It is empty if there is no account. The caller frees it.
resident_timeline resident_timeline_of(const struct profile *profile, const struct query *query);
