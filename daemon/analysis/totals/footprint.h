// The bytes that a heap's blocks asked for, beside what its allocator and its processes hold.
#pragma once

#include "daemon/analysis/select/selection.h"

struct footprint {
    bool is_at_peak; // each figure is its highest; otherwise they are of the selection's moment
    double requested;
    uint64_t reserved, resident; // 0 if unknown
    uint64_t own_resident;       // the profiler's share, likewise
    bool is_proportional;        // it is a sum of PSS, so shared pages count once
};

struct footprint footprint_of(const struct selection *selection, const struct selected_heap *heap);
