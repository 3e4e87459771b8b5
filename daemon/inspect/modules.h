// Where the executable and its libraries have their global variables.
#pragma once

#include "daemon/inspect/space.h"

struct module_data {
    struct range range; // with what follows the end of its file
    const struct mapping *mapping;
};

typedef ARRAY(struct module_data) module_data_list;

// They come in the order of their addresses, and do not overlap.
void modules_find_data(struct space *space, module_data_list *found);

// Completes a list of the memory that heaptap has mapped in the process, with its libraries and
// what it shares with the daemon, and tidies it.
void modules_add_profiler(struct space *space, range_list *own);
