// Names the addresses of a jemalloc or gperftools dump. A dump has no build ids, so a file is taken
// for the one that ran only if its code has the mapping's size, and a call before each address.
#pragma once

#include "daemon/profile/foreign/memory_map.h"

// The `name` of a `struct binary_namer` whose context is the dump's path, or "-". It looks for the
// file at the mapping's path, and then in the dump's folder.
const char *dump_naming_run(const void *context, struct profile *profile,
                            struct code_mapping *mapping);
