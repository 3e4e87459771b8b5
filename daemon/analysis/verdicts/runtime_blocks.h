// Tells the blocks that the C and C++ runtimes keep for themselves until exit, which are no leak.
#pragma once

#include "daemon/profile/profile.h"

// Returns a flag for each node: whether a block with that stack is one. The caller frees it.
bool *runtime_blocks_match(const struct profile *profile);
