// Makes the code that a hooked function jumps to, and the copy through which the hook calls it.
#pragma once

#include "client/loader/module.h"
#include "common/detour.h"

struct trampoline {
    // What the caller sets.
    uintptr_t hook;
    const void *pushed; // for the hook to find above the return address, or NULL
    uintptr_t guard;    // unless it is 0, `original` jumps here, with the copy's address in %r9

    uintptr_t target;   // for the jump in the function
    uintptr_t original; // for the hook to call
};

// False if there is no room near the module, or it cannot be written.
bool trampoline_make(struct trampoline *trampoline, const struct loaded_module *module,
                     const struct function_code *function, const struct detour *detour);
