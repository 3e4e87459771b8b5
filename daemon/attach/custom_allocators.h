// A program's own allocators, as the user describes them:
//
//     --allocator 'pool=pool_take(_,size),pool_give(_,block)'
#pragma once

#include "common/hook.h"
#include "daemon/base/options.h"

struct custom_heap {
    char *name;
    bool has_frees; // and so has live figures
};

struct custom_function {
    char *name;  // as the user wrote it
    char *place; // the source file or library of "pool.c:take", or NULL
    uint8_t heap;
    uint8_t argument_count;
    struct hook_signature signature; // numbered as the user listed them
};

// A zeroed one has none.
struct custom_allocators {
    ARRAY(struct custom_heap) heaps;
    ARRAY(struct custom_function) functions;
};

option_parser custom_allocators_parse; // the option may be repeated
void custom_allocators_free(struct custom_allocators *allocators);

static inline bool custom_allocators_are_given(const struct custom_allocators *allocators)
{
    return allocators->heaps.count > 0;
}

struct module_file {
    int fd; // it stays the caller's; -1 if the file cannot be read
    const char *path;
    uint64_t bias;
};

// Adds a spec for each function, at its module's bias plus its symbol's value. The executable is
// the first file. Fails with -ENOENT if a function is in none of them. If `warns`, it prints what
// the hooks will miss.
int custom_allocators_find(const struct custom_allocators *allocators,
                           const struct module_file *files, size_t count,
                           const text_list *debug_folders, bool warns, struct hook_list *list,
                           struct error *error);

// The user's name for the function of a spec that custom_allocators_find() added.
static inline const char *custom_allocators_name(const struct custom_allocators *allocators,
                                                 const struct hook_spec *spec)
{
    return allocators->functions.items[spec->custom_index].name;
}
