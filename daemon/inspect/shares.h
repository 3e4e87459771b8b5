// Shares the allocators' memory out among stacks.
//
// A sample stands for `blocks` blocks like itself, which gives unbiased estimates. They are then
// fitted to the total that the kernel or the allocator has given.
#pragma once

#include "daemon/inspect/owners.h"
#include "daemon/inspect/walk.h"

// The samples are in the order of their addresses, and so are the probes and the ranges.

// For the allocators that were walked, whose figures have been added together.
void shares_from_walk(struct owners *owners, const struct account_request *request,
                      const struct walk_request *walked, const struct heap_walk *walk);

// For the memory of one that was not.
void shares_from_ranges(struct owners *owners, const struct account_request *request,
                        const range_list *ranges);

// Last, moves the bytes of custom heaps' blocks from the owners that they were carved from.
void shares_carve(struct owners *owners, const struct account_request *request);
