// A process has one core, however many copies of this library it holds: the shim, libheaptap.so,
// and static copies in the program and its plugins. Each copy carries an ELF note that leads to its
// `struct core`. The first to be needed becomes the primary, and the others forward to it.
#pragma once

#include "client/core/heaps.h"

// Copies from different releases meet through this, so it only ever grows at the end.
struct core {
    uint32_t size;
    _Atomic bool is_primary; // always so in the shim, which starts first and cannot forward

    AHeapInfo *(*create)(const char *name);
    AHeapInfo *(*on_enable)(AHeapInfo *info, enable_callback *callback, void *data);
    AHeapInfo *(*on_disable)(AHeapInfo *info, disable_callback *callback, void *data);
    uint32_t (*register_heap)(AHeapInfo *info);
    bool (*allocate)(uint32_t heap, uint64_t id, uint64_t size, bool is_weighted, void *caller);
    void (*free)(uint32_t heap, uint64_t id);
};

extern HIDDEN struct core own_core;

// The primary, or NULL before it is chosen. Released when set.
extern HIDDEN const struct core *_Atomic chosen_core;

// Returns the primary. The first call chooses it, under the loader's lock.
const struct core *core_primary(void);

// The child's fork handler. The others are unwinder_before_fork() and unwinder_after_fork().
void core_after_fork_in_child(void);

// Defined by the shim. It finds the real allocator, adds its heaps and returns its hello flags.
__attribute__((weak)) HIDDEN uint32_t shim_start(void);
