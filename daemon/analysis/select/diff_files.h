// The name by which a diff knows a source file. It has no folders, since a build may have moved.
// But where several files have one name, as every __init__.py does, it has the last folder too if
// both profiles agree on that.
#pragma once

#include "daemon/profile/profile.h"

struct file_ending {
    bool is_in[2];  // each profile
    bool is_shared; // by two files of one profile
};

struct diff_files {
    struct profile *pool;              // numbers the endings
    ARRAY(struct file_ending) endings; // of each string of the pool
};

void diff_files_init(struct diff_files *files, const struct profile *before,
                     const struct profile *after);
void diff_files_free(struct diff_files *files);

// Returns the end of `path`.
const char *diff_files_name(struct diff_files *files, const char *path);
