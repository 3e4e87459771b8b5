// Opens whatever file a user names as a profile.
#pragma once

#include "daemon/base/error.h"
#include "daemon/profile/foreign/folded_reader.h"
#include "daemon/profile/foreign/memory_map.h"
#include "daemon/profile/profile.h"

// What some formats leave to their reader. A zeroed one will do.
struct load_options {
    const struct binary_namer *namer; // for dumps
    enum folded_meaning folded;
};

// Reads a recording, a pprof file, a dump or folded stacks, gzipped or not, and tells them apart by
// content. The path may name a pipe, and "-" is standard input. On success the caller owns
// `*profile`, and every index in it is valid.
int profile_load_with(const char *path, const struct load_options *options,
                      struct profile **profile, struct error *error);

static inline int profile_load(const char *path, struct profile **profile, struct error *error)
{
    return profile_load_with(path, &(struct load_options){0}, profile, error);
}
