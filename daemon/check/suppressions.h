// Leaks that are known and accepted, from files of LeakSanitizer's `leak:PATTERN` lines.
#pragma once

#include "daemon/base/error.h"
#include "daemon/profile/profile.h"

// A zeroed one suppresses nothing.
struct suppressions {
    ARRAY(char *) globs;
};

// Adds the patterns of one file.
int suppressions_read(struct suppressions *suppressions, const char *path, struct error *error);
void suppressions_free(struct suppressions *suppressions);

// Returns a flag for each node: whether a function, file or module on its stack matches. The caller
// frees it.
bool *suppressions_match(const struct suppressions *suppressions, const struct profile *profile);
