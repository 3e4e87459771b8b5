// What fork_stub.S and the code that runs it agree on.
#pragma once

// CLONE_VM, CLONE_FS, CLONE_FILES, CLONE_SIGHAND, CLONE_THREAD and CLONE_SYSVSEM
#define FORK_STUB_THREAD_FLAGS 0x50f00
#define FORK_STUB_COPY_FLAGS 0x400  // CLONE_FILES, and no exit signal
#define FORK_STUB_NO_STACK 8        // 0 would mean the caller's
#define FORK_STUB_CLOSE_RANGE 436   // the call's number, for headers older than it
#define FORK_STUB_UNSHARE 2         // CLOSE_RANGE_UNSHARE
#define FORK_STUB_CLONES 0x80000000 // __WCLONE

#ifndef __ASSEMBLER__
#include <stdint.h>

// The stub ends with this: what it gives back to the thread that it has borrowed.
struct fork_stub_frame {
    uint64_t signal_mask, rax, rcx, rdx, rsi, rdi, r9, r10, r11, rip;
};

extern const uint8_t fork_stub_code[], fork_stub_end[];
#endif
