// Picks the functions of a process's allocators that need a hook. The shim does this as a program
// starts, and the command from outside a running one.
#pragma once

#include "common/hook.h"

struct entry_point {
    const char *name;
    struct hook_signature signature;
};

enum { ENTRY_MALLOC, ENTRY_FREE, FAMILY_ENTRIES = 9, STANDARD_ENTRIES = 11 };
extern const struct entry_point ENTRY_POINTS[];
extern const size_t ENTRY_POINT_COUNT;

// A function that a module exports.
struct definition {
    uint64_t address, size;
    const void *module;
    bool is_in_executable, is_in_glibc;
    bool is_behind_shim; // a preloaded shim comes before its module
    bool is_redirected;  // its entry in the symbol table leads into the shim
};

// Finds a name in `module`, or if that is NULL in the first module but the shim that has it.
typedef bool definition_finder(void *context, const void *module, const char *name,
                               struct definition *found);

struct survey {
    struct hook_list *list;
    bool executable_has_malloc;
    bool has_pythons_mimalloc;
    uint64_t name_filter[64];
};

// Adds the exported functions of malloc's allocator that the shim does not see as it is.
void survey_exports(struct survey *survey, definition_finder *find, void *context);

// Call it after that for each function in the executable's full symbol table. It adds the rest of
// an allocator that is linked in. One that does not serve as malloc gets a heap of its own.
void survey_symbol(struct survey *survey, const char *name, uint64_t address, uint64_t size);

// Call it last. It drops an allocator that was linked in with no function to free its blocks.
void survey_finish(struct survey *survey);
