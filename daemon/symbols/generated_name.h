// Takes apart the names in a perf map, so that each compilation of a function has the same one.
//
//     HotSpot   void shop.Cache.fill(int, long)    shop.Cache.fill
//     V8        JS:*fill /app/cache.js:12:7        fill, at /app/cache.js:12
//
// Any other name stays as it is.
#pragma once

#include "daemon/profile/profile.h"

// `name` is not empty. It is kept as the line's system name.
struct profile_line generated_name_parse(struct profile *profile, const char *name);
