// A location with no name stands for its function, as "module+0xSTART". Where the function's start
// is unknown, as in recordings of the first release, it stands for its own address.
#pragma once

#include "daemon/profile/profile.h"

// The path of a module that holds one process's generated code, at its run-time addresses.
#define GENERATED_MODULE "[jit]"

static inline uint64_t nameless_address(const struct profile_location *location)
{
    return location->address - location->function_offset;
}

// Whether a path is among those that a distribution's packages own.
bool nameless_is_system_file(const char *path);

// For two profiles that are to be compared. Where one knows no starts in a module, the other
// forgets those that it knows, so that their frames match.
void nameless_make_alike(struct profile *one, struct profile *other);
