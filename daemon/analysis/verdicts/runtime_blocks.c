// A block is the runtime's if its stack passes through the loader or one of the functions below,
// and stays in the runtime's libraries from there inwards. So what a program's own constructor or
// callback allocates is still the program's.
#include "daemon/analysis/verdicts/runtime_blocks.h"

#include <string.h>

#include "daemon/analysis/select/function_name.h"
#include "daemon/base/memory.h"

enum role { PROGRAM, LIBRARY, OWNER, SUBTREE_OWNER };

// The loader keeps its tables, thread-local storage, and what libraries allocate as they start,
// such as libstdc++'s reserve for exceptions.
static const char *const LOADERS[] = {"ld-linux*.so*", "ld64.so*", NULL};

static const char *const LIBRARIES[] = {
    "libc.so*", "libstdc++.so*", "libc++.so*", "libc++abi.so*", "libgcc_s.so*", NULL,
};

// Functions that own their blocks until exit. These are exported names where there are any, since
// others are known only with debug files.
static const char *const OWNERS[] = {
    "_IO_*doalloc*", // a stream's buffer; a stream that is left open still shows by its FILE
    "setlocale",     "tzset", "tzset_internal", "__cxa_atexit", "__cxa_get_globals", NULL,
};

// These keep all that is allocated under them, in whatever module: libstdc++ may be linked
// statically, and operator new may be the program's own.
static const char *const SUBTREE_OWNERS[] = {
    "_GLOBAL__sub_I_eh_alloc.cc",
    "std::ios_base::sync_with_stdio*",
    NULL,
};

static enum role role_of(const struct profile *profile, const struct profile_location *location)
{
    const char *module =
        basename(profile_text(profile, profile->modules.items[location->module].path));
    bool is_library = function_name_is_among(LIBRARIES, module);

    if (function_name_is_among(LOADERS, module))
        return OWNER;
    for (uint32_t i = 0; i < location->line_count; i++) {
        const char *function =
            profile_text(profile, profile->lines.items[location->first_line + i].function);
        if (function_name_is_among(SUBTREE_OWNERS, function))
            return SUBTREE_OWNER;
        if (is_library && function_name_is_among(OWNERS, function))
            return OWNER;
    }
    return is_library ? LIBRARY : PROGRAM;
}

bool *runtime_blocks_match(const struct profile *profile)
{
    enum role *roles = memory_zeroed(profile->locations.count + 1, sizeof *roles);
    bool *nodes = memory_zeroed(profile->nodes.count, sizeof *nodes);
    bool *is_in_subtree = memory_zeroed(profile->nodes.count, sizeof *is_in_subtree);

    for (size_t i = 0; i < profile->locations.count; i++)
        roles[i] = role_of(profile, &profile->locations.items[i]);
    for (size_t i = 1; i < profile->nodes.count; i++) {
        const struct profile_node *node = &profile->nodes.items[i];
        enum role role = roles[node->location];
        is_in_subtree[i] = role == SUBTREE_OWNER || is_in_subtree[node->parent];
        nodes[i] = is_in_subtree[i] || role == OWNER || (role == LIBRARY && nodes[node->parent]);
    }
    free(is_in_subtree);
    free(roles);
    return nodes;
}
