// Which distribution a client's system files come from, so that reports can say how to name them.
#pragma once

#include "daemon/intake/client_root.h"

// The string of ID and then ID_LIKE from its os-release, such as "ubuntu debian"; or 0.
uint32_t distribution_read(const struct client_root *root, struct profile *profile);
