// Finds the functions to hook in a running process, and checks that each can be.
#pragma once

#include "daemon/attach/custom_allocators.h"
#include "daemon/attach/gates/patches.h"

struct hook_wishes {
    const struct custom_allocators *allocators;
    const text_list *debug_folders;
    const struct heap_rule *rules; // the session's
    uint32_t rule_count;
};

struct found_hooks {
    struct hook_list *list;
    uint64_t allocator; // as in an attach_request
    const char *missed; // a function that allocates and cannot be hooked, or NULL
};

// `shim` is the one that the process has loaded, or NULL. A process that the user did not name may
// lack the custom allocators. Errors complete "cannot attach to PID (NAME): ".
int hook_search(const struct image *image, const struct image_module *shim,
                const patch_list *patches, const struct hook_wishes *wishes, bool is_named,
                struct found_hooks *found, struct error *error);
