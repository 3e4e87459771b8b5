// Reads options from a file of `name = value` lines, by the tables that parse a command line.
#pragma once

#include "daemon/base/options.h"

// Looks at the options so far, for a mistake that no one option's parser can see.
typedef int config_checker(void *context, struct error *error);

struct config {
    const struct option_group *groups;
    config_checker *check; // called after each line
    void *context;
    ARRAY(char *) texts; // the options point into these, so they are never freed
};

// An error names the file and the line.
int config_read(struct config *config, const char *path, struct error *error);
