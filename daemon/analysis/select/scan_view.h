// What the searches for leaks found, as a derived profile. The groups of DERIVED_LEAKED are the two
// ways of being lost, and those of DERIVED_HELD are the roots.
#pragma once

#include "daemon/analysis/select/derived.h"
#include "daemon/base/error.h"

#define LOST_LABEL "[lost]"
#define LOST_WITH_OWNER_LABEL "[lost with its owner]"

// Fails with -ENODATA if none of the query's processes was searched.
int scan_view_fill(struct derived *derived, struct error *error);

// The search of a process, if it had been made by the query's moment. Otherwise NULL.
const struct profile_scan *scan_at(const struct profile *profile, const struct query *query,
                                   uint32_t process);

// What holds a row's blocks: "session_cache", "the stack of thread worker". The caller frees it.
char *scan_describe_root(const struct profile *profile, const struct scan_row *row);

static inline bool scan_row_is_lost(const struct scan_row *row)
{
    return row->reachability == BLOCK_LOST || row->reachability == BLOCK_LOST_WITH_OWNER;
}
