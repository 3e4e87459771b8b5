// Where the executable and its libraries have their global variables.
#pragma once

#include "daemon/inspect/space.h"

struct module_data {
    struct range range; // with what follows the end of its file
    const struct mapping *mapping;

    // Without its header, the end of the range is a guess, and the other two are 0.
    bool is_measured;
    uint64_t bias, thread_local_size;
};

typedef ARRAY(struct module_data) module_data_list;

// They come in the order of their addresses, and do not overlap.
void modules_find_data(struct space *space, module_data_list *found);

// Completes a list of the memory that heaptap has mapped in the process, with its libraries and
// what it shares with the daemon, and tidies it.
void modules_add_profiler(struct space *space, range_list *own);
