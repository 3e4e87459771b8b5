// The -o option and its companions: which files to write, in which formats, showing what.
#pragma once

#include <stdbool.h>

#include "daemon/base/error.h"
#include "daemon/cli/options.h"
#include "daemon/profile/profile.h"
#include "daemon/report/query.h"

struct format;

// A zeroed one writes nothing.
struct outputs {
    text_list paths;
    const struct format *format; // for paths whose extension names none; "-" is otherwise text
    struct query query;
};

// -o, --format, --metric, --blocks and --alloc-fn. Their target is a `struct outputs`.
extern const struct option_spec OUTPUT_OPTIONS[];

option_parser option_globs; // glob_list; the option may be repeated

// Says whether every path has a known format and could be written now, and changes nothing.
int outputs_check(const struct outputs *outputs, struct error *error);

bool outputs_is_recording(const struct outputs *outputs, const char *path);

// Writes one file, whole or not at all. `path` need not be among the paths.
int outputs_write_one(const struct outputs *outputs, const char *path,
                      const struct profile *profile, struct error *error);

// Writes every path, even after one has failed, and returns the first failure.
int outputs_write(const struct outputs *outputs, const struct profile *profile,
                  struct error *error);

void outputs_free(struct outputs *outputs);
