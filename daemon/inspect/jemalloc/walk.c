#include "daemon/inspect/walk.h"

bool jemalloc_walk(const struct walk_request *request, struct heap_walk *walk)
{
    (void)request;
    (void)walk;
    return false;
}
