// What a reader asks of a profile. A zeroed query asks for the usual view of all of it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "daemon/base/array.h"

enum metric { METRIC_PEAK, METRIC_LIVE, METRIC_ALLOCATED, METRIC_COUNT };

enum moment {
    MOMENT_WHOLE_RUN,
    MOMENT_SNAPSHOT,
    MOMENT_END,
};

typedef ARRAY(const char *) glob_list;

struct query {
    bool has_metric;
    enum metric metric;
    bool in_blocks;
    enum moment moment;
    size_t snapshot;    // its index, with MOMENT_SNAPSHOT
    glob_list heaps;    // none means all
    glob_list wrappers; // functions whose blocks are charged to their callers
    uint64_t top;       // the rows in a table; 0 means the usual number
};
