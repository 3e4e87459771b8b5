// Finds the address ranges that hold an address. Ranges may nest and overlap. Add them, sort, then
// search. A zeroed index is empty.
#pragma once

#include <stdint.h>

#include "daemon/base/array.h"

struct range {
    uint64_t start, end;
    uint64_t reach; // the greatest end of this range and those before it
    uint64_t value;
};

struct range_index {
    ARRAY(struct range) ranges;
};

// Ignores a range that is empty, or that starts at 0, where linkers put the code they discard.
void range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint64_t value);
void range_index_sort(struct range_index *index);
void range_index_free(struct range_index *index);

// Returns the ranges that hold the address, one a call, the latest start first, and then NULL.
// `previous` is NULL on the first call.
const struct range *range_index_find(const struct range_index *index, uint64_t address,
                                     const struct range *previous);
