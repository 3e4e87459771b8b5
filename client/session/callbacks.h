// The heaps' enable and disable callbacks.
//
// They never run inside a report call, where the allocator may hold its own lock. They run on one
// thread, which exists only in a process that has registered a callback, and which sleeps until
// the daemon changes the presence page.
#pragma once

#include <stdbool.h>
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

// For a call that needs the process to have no thread of ours. If the first returns true, call the
// second afterwards. The thread is not started where the kernel or a sandbox refuses it.
bool callbacks_stop_thread(void);
void callbacks_start_thread(void);
