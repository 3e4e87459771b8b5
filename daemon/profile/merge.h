// Joins profiles into one. Every process stays a process of its own, with its own heaps and peaks.
#pragma once

#include "daemon/base/error.h"
#include "daemon/profile/profile.h"

struct merge_input {
    const char *name; // for messages, and to tell apart processes that look alike
    struct profile *profile;
};

// There must be at least one input. Their snapshots are used up, and the caller still destroys
// them. Fails if two are of one session, or if there is no metric that all of them have.
int profile_merge(const struct merge_input *inputs, size_t count, struct profile **merged,
                  struct error *error);
