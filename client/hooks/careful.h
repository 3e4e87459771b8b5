// The hook for a function that is not reached through the loader's tables. Its callers were
// compiled with it, and may keep values in any register that it is known to leave alone. It may
// also take arguments of any kind. So this hook changes no register at all.
#pragma once

#include "client/base/system.h"
#include "common/hook.h"

struct careful_hook {
    uintptr_t original; // the function's copy
    struct hook_signature signature;
    uint32_t heap;     // its id in the core
    uint16_t heap_bit; // one for each heap that is hooked, or 0 for malloc's
    bool is_never_freed;
};

// Call it once, before the first hook goes in.
void careful_start(void);

// A trampoline pushes the address of a careful_hook, and jumps here.
HIDDEN void careful_enter(void);

// For a wrapper's operator new, which may call a hooked malloc. A trampoline puts the address of
// the function's copy in %r9, and jumps here.
HIDDEN void call_forwarding(void);
