// Finds mmapped chunks, which are on no list, by the header in their first page.
#pragma once

#include "daemon/inspect/glibc/heaps.h"

// Appends to the heaps those that lie in `unclaimed`, up to a total of `most_bytes`. A thorough
// search reads from every resident page. A quick one looks only where a mapping, a range or another
// such chunk has just ended, which finds all but those that the kernel has merged with a stranger.
void mapped_chunks_find(struct heaps *heaps, const range_list *unclaimed, uint64_t most_bytes,
                        bool is_thorough);
