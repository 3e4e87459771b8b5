// Puts a few bytes of our code into a stopped process, where they stay for good.
#pragma once

#include "daemon/attach/gates/image.h"

// Returns their address, or 0. A place that has those very bytes is used again. `thread` is one
// that is stopped, and is sure to see them.
uint64_t stubs_place(const struct image *image, pid_t thread, const uint8_t *code,
                     const uint8_t *end);
