// What `ps` and `sessions` share: their options, and how they print a table.
#pragma once

#include "daemon/cli/support/remote.h"

struct listing_options {
    bool as_json;
    struct remote remote;
};

// It exits if the command line is wrong.
struct listing_options listing_parse(const struct command *command, int argc, char **argv);

struct listing_column {
    const char *title;
    bool is_number; // and so aligned to the right
};

// Set the columns, add the cells row by row, and print it.
struct listing {
    const struct listing_column *columns;
    size_t column_count;
    ARRAY(char *) cells;
};

// Takes `text`, which is escaped when it is printed.
void listing_add(struct listing *listing, char *text);

// Frees the cells. On a terminal, the last column is clipped to fit.
void listing_print(struct listing *listing);

// The user's name, or else the number. It lasts until the next call.
const char *listing_user(uid_t user);

// Returns the exit status, which tells whether standard output took it all.
int listing_finish(const struct command *command);
