// The profile that a command reads: FILE, FILE@90s, FILE@NAME, FILE@end, or the newest one here.
#pragma once

#include "daemon/cli/support/outputs.h"

struct input_profile {
    char *path; // with no @
    struct profile *profile;
};

// For the details of a command's --help.
#define INPUT_HELP                                                                  \
    "FILE is a recording, a pprof file, a jemalloc or gperftools dump, or folded\n" \
    "stacks; with none, it is the newest .heaptap file here. FILE@90s picks the\n"  \
    "snapshot nearest to a time, FILE@NAME a named one, and FILE@end the end.\n"    \
    "A recording's sampled figures come with their 95% interval.\n"

// --heap and the other filters. Their target is a `struct query`.
extern const struct option_spec INPUT_OPTIONS[];

// Reads a file of any kind. A dump is named from its binaries, and folded stacks are taken to be of
// the query's metric.
int input_read_file(const char *path, const struct query *query, struct profile **profile,
                    struct error *error);

// Reads FILE[@MOMENT], or the newest recording here if `operand` is NULL, and sets the query's
// moment. If the file is that of `other`, which may be NULL, the two share one profile. The
// caller frees the path and the profile, after a failure too.
int input_load(struct input_profile *input, const struct input_profile *other, const char *operand,
               struct query *query, struct error *error);

// An account with no heap is shown as --metric resident, unless the query names another.
void input_choose_metric(const struct input_profile *input, struct query *query);

// Fails if one of the outputs is the input.
int input_spare(const struct input_profile *input, const struct outputs *outputs,
                struct error *error);

typedef int input_user(const struct input_profile *input, struct outputs *outputs,
                       struct error *error);

// Writes the outputs, unless one of them is the input.
input_user input_convert;

// Runs a command that reads one profile, and returns its exit status. It checks the outputs, reads
// the only operand or else the newest recording here, sets the query's moment, calls `use`, and
// frees the outputs.
int input_run(const struct command *command, char **operands, struct outputs *outputs,
              input_user *use);
