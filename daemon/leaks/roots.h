// Marks from every root, those first whose names say most.
//
// All that a process has written is a root, but for its allocators' memory, heaptap's own, and the
// part of each stack that lies below its pointer.
#pragma once

#include "daemon/freeze/freeze.h"
#include "daemon/leaks/heap.h"
#include "daemon/leaks/kernel_roots.h"
#include "daemon/leaks/marker.h"

struct root_search {
    struct scan *scan; // gets the roots' names, and any doubt
    struct space *space;
    const struct frozen *frozen;
    const struct frozen_heap *heap;
    const struct kernel_roots *kernel;
    struct marker *marker;
};

void roots_mark(const struct root_search *search);
