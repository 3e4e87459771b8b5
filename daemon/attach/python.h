// Picks the build of the Python adapter that fits the interpreter in a running process.
#pragma once

#include <sys/types.h>

#include "daemon/base/error.h"

// `memory` is /proc/PID/mem, which it only reads. `folder` holds heaptap/_native.*.so. The caller
// frees the path. It fails with -ENOENT if, and only if, the process is no Python. The error's text
// completes "cannot attach to PID (NAME): ".
int python_find_module(pid_t pid, int memory, const char *folder, char **path, struct error *error);
