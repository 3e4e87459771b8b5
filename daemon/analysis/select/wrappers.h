// Finds a program's own allocator wrappers from its profile: native functions that allocate for
// many callers. docs/reports.md gives the rules.
#pragma once

#include "daemon/profile/profile.h"

// A zeroed one has not been looked for yet.
struct wrappers {
    bool are_found;
    ARRAY(char *) names;
};

// How far out from the allocator a wrapper can be, in frames.
enum { WRAPPERS_DEPTH = 8 };

// It looks at the whole profile, so that no filter moves a site. It does nothing the second time.
void wrappers_find(struct wrappers *wrappers, const struct profile *profile);
void wrappers_free(struct wrappers *wrappers);

bool wrappers_include(const struct wrappers *wrappers, const char *function);
