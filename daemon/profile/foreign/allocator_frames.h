// A dump's stacks begin inside the allocator that wrote it. A recording's begin at its caller.
#pragma once

#include "daemon/profile/profile.h"

struct allocator_frames {
    bool *is_inside; // for each location
};

// The profile must have all of its locations, with their names.
void allocator_frames_init(struct allocator_frames *frames, const struct profile *profile);
void allocator_frames_free(struct allocator_frames *frames);

// How many of a stack's locations, which come innermost first, are the allocator's.
size_t allocator_frames_count(const struct allocator_frames *frames, const uint32_t *locations,
                              size_t count);
