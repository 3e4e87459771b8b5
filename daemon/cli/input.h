// The profile that a command reads: FILE, FILE@90s, FILE@NAME, FILE@end, or the newest one here.
#pragma once

#include "daemon/cli/outputs.h"

struct input_profile {
    char *path; // with no @
    struct profile *profile;
};

// For the details of a command's --help.
#define INPUT_HELP                                                                      \
    "FILE is a recording or a pprof file; with none, it is the newest .heaptap file\n"  \
    "here. FILE@90s picks the snapshot nearest to a time, FILE@NAME a named one, and\n" \
    "FILE@end the end. Figures are estimates with a 95% interval, unless marked exact.\n"

// --heap. Its target is a `struct query`.
extern const struct option_spec INPUT_OPTIONS[];

// Reads the profile that `operand` names, or the newest recording in the working directory if it is
// NULL, and sets the query's moment. The input may be freed after a failure too.
int input_load(struct input_profile *input, const char *operand, struct query *query,
               struct error *error);
void input_free(struct input_profile *input);

// Returns the only operand, or NULL if there is none. It exits if there are more.
const char *input_operand(const struct command *command, char **operands);

// Writes the outputs from the input, unless one of them is the input.
int input_convert(const struct input_profile *input, const struct outputs *outputs,
                  struct error *error);
