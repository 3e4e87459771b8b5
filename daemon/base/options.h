// The option parser. A command describes its options in tables, from which come both the parsing
// and the text of --help.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "daemon/base/array.h"
#include "daemon/base/error.h"

// Stores one option's value in `field`. `value` is NULL for an option that takes none.
typedef int option_parser(void *field, const char *value, struct error *error);

struct option_spec {
    const char *name;
    char letter;          // or 0
    const char *argument; // its name in the help; NULL if it takes none
    option_parser *parse;
    size_t offset; // of the field in the group's target
    const char *help;
};

struct option_group {
    const struct option_spec *specs; // ends with a zeroed one
    void *target;
};

struct command {
    const char *name;
    const char *usage;   // lines that each follow "heaptap NAME "
    const char *summary; // one line, for the list of commands
    const char *details; // paragraphs and examples, printed after the options
    bool runs_command;   // options end at the first operand
    int failure_status;  // for a bad option or an error of its own; 0 means 2
    int (*run)(const struct command *command, int argc, char **argv); // argv[0] is its name
};

// Parses the options in `groups`, which ends with a zeroed one, and returns the operands, which
// end with NULL. It exits after --help, and after printing one line about a bad option.
char **options_parse(const struct command *command, const struct option_group *groups, int argc,
                     char **argv);

// Prints one line about a wrong command line, and exits.
__attribute__((noreturn, format(printf, 2, 3))) void options_refuse(const struct command *command,
                                                                    const char *format, ...);

// Prints an error and returns the command's failure status.
int command_fail(const struct command *command, const struct error *error);

typedef ARRAY(const char *) text_list;

option_parser option_flag;  // bool
option_parser option_text;  // const char *
option_parser option_texts; // text_list; the option may be repeated
option_parser option_count; // uint64_t, at least 1
option_parser option_bytes; // uint64_t, at least 1
option_parser option_time;  // uint64_t nanoseconds, more than 0
