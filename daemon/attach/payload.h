// The libraries that a process is given to load. Each is a sealed copy in memory, since a
// descriptor of the file itself would let a container reach the host's.
#pragma once

#include "common/attach.h"
#include "daemon/base/error.h"

// A zeroed one is empty.
struct payload {
    uint32_t count;
    struct attach_file files[MOST_ATTACH_FILES];
    int fds[MOST_ATTACH_FILES];
};

// Adds the part of a library that the loader reads, under the last part of its path. The error is a
// clause that completes "cannot attach to 4211 (nginx): ".
int payload_add(struct payload *payload, enum attach_file_kind kind, const char *path,
                struct error *error);

// Leaves it empty.
void payload_close(struct payload *payload);
