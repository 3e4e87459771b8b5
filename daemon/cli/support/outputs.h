// The -o option and its companions: which files to write, in which formats, showing what.
#pragma once

#include <stdbool.h>

#include "daemon/analysis/select/query.h"
#include "daemon/base/error.h"
#include "daemon/base/options.h"
#include "daemon/profile/profile.h"

struct diff;
struct format;

// A zeroed one writes nothing.
struct outputs {
    text_list paths;
    const struct format *format; // for paths whose extension names none; "-" is otherwise text
    struct query query;
    bool shows_progress; // on a terminal, while a file takes long
    bool is_rewrite;     // the path is the recording that was read, which keeps its owner
};

// -o, --format, --metric, --blocks and --alloc-fn. Their target is a `struct outputs`.
extern const struct option_spec OUTPUT_OPTIONS[];

// The last three of those.
extern const struct option_spec *const VIEW_OPTIONS;

option_parser option_format; // const struct format *

// Says whether every path has a known format and could be written now, and changes nothing.
int outputs_check(const struct outputs *outputs, struct error *error);

// Returns NULL if the path has no known format.
const struct format *outputs_format_of(const struct outputs *outputs, const char *path);

bool outputs_is_recording(const struct outputs *outputs, const char *path);

// Writes one file, whole or not at all. `path` need not be among the paths.
int outputs_write_one(const struct outputs *outputs, const char *path,
                      const struct profile *profile, struct error *error);

// The same for a diff. The path's format must be one that has diffs.
int outputs_write_diff(const struct outputs *outputs, const char *path, const struct diff *diff,
                       struct error *error);

// Writes every path, even after one has failed, and returns the first failure.
int outputs_write(const struct outputs *outputs, const struct profile *profile,
                  struct error *error);

void outputs_free(struct outputs *outputs);
