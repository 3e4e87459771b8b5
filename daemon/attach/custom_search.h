// Finds the symbols that go by the name of a user's function, or says why there are none to hook.
#pragma once

#include "daemon/attach/custom_allocators.h"
#include "daemon/attach/functions/inlining.h"
#include "daemon/attach/functions/searched_module.h"

#define NOINLINE_ADVICE "mark it __attribute__((noipa)), or noinline with clang"

struct custom_module {
    struct searched_module file;
    uint64_t bias;
    struct inlining inlining;
};

struct custom_match {
    const struct custom_function *function;
    struct custom_module *module;
    struct function_symbol symbol;
    bool is_clone; // which is not to be hooked
};

struct custom_search {
    struct debug_folders folders;
    ARRAY(struct custom_module) modules; // the executable is first
    ARRAY(struct custom_match) matches;  // of each function so far
};

// The search must not move until it is closed.
void custom_search_open(struct custom_search *search, const struct module_file *files, size_t count,
                        const text_list *debug_folders);
void custom_search_close(struct custom_search *search);

// Adds to `matches`. Fails with -ENOENT if nothing has the name.
int custom_search_add(struct custom_search *search, const struct custom_function *function,
                      struct error *error);
