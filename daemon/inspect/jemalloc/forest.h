// Gives the extents that the leaves lead to, in the order of their addresses, while the heap
// changes.
//
// A process may hold several copies of jemalloc, each with a tree of its own. Their extents lie
// among one another, and are given as one series.
#pragma once

#include "daemon/inspect/jemalloc/leaf.h"

struct forest;

// The lists must outlive it. Returns NULL if there are too many trees.
struct forest *forest_open(struct reader *reader, const base_list *bases, const leaf_list *leaves);
void forest_close(struct forest *forest);

// NULL at the end. The caller may change the extent, which lasts until the next call. One that was
// split or merged meanwhile may overlap those before it. `follows_change` says that an entry since
// the last extent was out of date, so some extents may have been missed.
struct extent *forest_next(struct forest *forest, bool *follows_change);
