// A file that appears whole or not at all: it is written under a temporary name beside its
// destination and renamed at the end. "-" is standard output. A destination that is not a regular
// file, such as /dev/null or a pipe, is written in place.
#pragma once

#include <stdio.h>

#include "daemon/base/error.h"

struct output_file {
    FILE *stream;
    char *path;
    char *temporary; // NULL when written in place
};

enum { PRIVATE_FILE_MODE = 0600 };

// Who may read the file.
enum output_access {
    OUTPUT_ORDINARY, // as the file that it replaces, or else as the umask allows
    OUTPUT_PRIVATE,  // we alone
    OUTPUT_REWRITE,  // likewise, but root leaves it to the owner of the file that it replaces
};

int output_file_open(struct output_file *file, const char *path, enum output_access readers,
                     struct error *error);

// Closes the file and puts it in place. If any write failed, the destination stays as it was.
int output_file_commit(struct output_file *file, struct error *error);

void output_file_discard(struct output_file *file);

// Says whether `path` could be written now, and changes nothing.
int output_file_check(const char *path, struct error *error);
