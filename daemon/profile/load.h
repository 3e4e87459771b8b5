// Opens whatever file a user names as a profile.
#pragma once

#include "daemon/base/error.h"
#include "daemon/profile/profile.h"

// Reads a recording or a pprof file, gzipped or not, and tells them apart by content. The path may
// name a pipe, and "-" is standard input. On success the caller owns `*profile`, and every index in
// it is valid.
int profile_load(const char *path, struct profile **profile, struct error *error);
