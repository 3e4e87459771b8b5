// The parts of each running process's latest account of resident memory, for /metrics.
//
// Accounts are in the sessions' profiles, and /metrics must not wait for a copy of those. So each
// request gets what was read after the request before it.
#pragma once

#include "daemon/fleet/shared/aggregator.h"

struct resident_total {
    pid_t pid;
    uint64_t parts[PART_COUNT], shared, swapped;
};

typedef ARRAY(struct resident_total) resident_total_list;

// A zeroed one is empty. The aggregator must be drained before it is freed.
struct resident_totals {
    resident_total_list rows;   // by pid
    resident_total_list coming; // the aggregator's thread has these
    struct aggregation aggregation;
    bool is_reading;
    uint64_t next_reading;
};

// Starts to read them again, unless that would take too much of the daemon's time.
void resident_totals_refresh(struct resident_totals *totals, struct aggregator *aggregator);
void resident_totals_free(struct resident_totals *totals);

// NULL if the process has no account.
const struct resident_total *resident_totals_find(const struct resident_totals *totals, pid_t pid);
