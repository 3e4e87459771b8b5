// A list of words to overwrite in loaded modules: either all are written, or none. It is for
// start-up, when there is one thread. Start from a zeroed struct.
#pragma once

#include "client/unwind/library.h"

struct patches {
    struct patch *items;
    size_t count, capacity;
    bool is_impossible;
};

// `word` is the address of a pointer-sized word in `library`.
void patches_add(struct patches *patches, const struct library *library, void *word,
                 uintptr_t value);

// Returns whether the words were written. Either way the list is freed, and every page has the
// protection that it had.
bool patches_apply(struct patches *patches);
