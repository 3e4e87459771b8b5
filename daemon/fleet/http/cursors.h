// Remembers what each scope's delta_heap last gave, so that it next gives only the change.
#pragma once

#include "daemon/fleet/http/scope.h"
#include "daemon/fleet/shared/deltas.h"

struct cursor {
    struct scope scope;
    struct delta_base base;
    uint64_t time; // of the base, on the monotonic clock; 0 in a new cursor
};

// A zeroed one is empty.
typedef ARRAY(struct cursor) cursor_list;

// Adds one if there is none. It is valid until the list is next used.
struct cursor *cursors_find(cursor_list *cursors, const struct scope *scope);

// Drops those whose scope picks nothing in the profile, and so has nothing to count twice.
void cursors_prune(cursor_list *cursors, const struct profile *profile);

void cursors_free(cursor_list *cursors);
