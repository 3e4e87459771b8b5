// Picks the build of the Python adapter that fits the interpreter in a running process.
#pragma once

#include "daemon/attach/gates/image.h"

// `folder` holds heaptap/_native.*.so. The caller frees the path, which is NULL if the program has
// imported heaptap and so needs none. It fails with -ENOENT if, and only if, the process is no
// Python. The error's text completes "cannot attach to PID (NAME): ".
int python_find_module(const struct image *image, const char *folder, char **path,
                       struct error *error);
