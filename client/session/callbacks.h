// The heaps' enable and disable callbacks.
//
// They never run inside a report call, where the allocator may hold its own lock. They run on one
// thread, which exists only in a process that has registered a callback, and which sleeps until
// the daemon changes the presence page.
#pragma once

#include <stdint.h>

// Another release's copy of the library may read these.
struct AHeapProfileEnableCallbackInfo {
    uint64_t interval;
};

struct AHeapProfileDisableCallbackInfo {
    char unused;
};

// For a heap that was just registered: runs its enable callback now if it is on, and from then on
// watches it.
void callbacks_watch(uint32_t heap);
