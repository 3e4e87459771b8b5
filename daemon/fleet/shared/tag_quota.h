// Limits the tags that reach a profile store, which makes a series of each.
//
// The store counts a series for some minutes after its last profile. So a tag keeps its place for
// longer than that, and a program that makes up new tags all the time cannot exceed the limit.
#pragma once

#include "daemon/fleet/shared/deltas.h"

enum { MOST_TAGS = 100 }; // for each owner

struct tag_place {
    uint64_t owner, tag; // hashes
    uint64_t last_use;
};

// A zeroed one is empty.
typedef ARRAY(struct tag_place) tag_quota;

// Gives the owner's free places to the samples' tags, in their order. Returns for each of the
// profile's strings whether it is a tag that has a place. The caller frees that.
bool *tag_quota_admit(tag_quota *quota, uint64_t owner, const struct profile *profile,
                      const sample_list *samples);
