// The kernel, as the client uses it. Nothing here changes errno, is a cancellation point, calls
// malloc, or makes a call that the program's seccomp filter is known to forbid.
#pragma once

#include <link.h>
#include <stdatomic.h>
#include <stddef.h>

#include "common/kernel.h"

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

// On a declaration, lets the compiler address a variable directly instead of through the GOT.
#define HIDDEN __attribute__((visibility("hidden")))

// No page is larger than this, and no page is smaller than SMALLEST_PAGE.
#ifdef __x86_64__
#define LARGEST_PAGE 4096
#else
#define LARGEST_PAGE 65536
#endif
#define SMALLEST_PAGE ((uintptr_t)4096)

// As kernel_call(), but gives -EPERM for a call that is forbidden. The call must be in CALL_FORMS.
#define system_call(...) KERNEL_CALL_PADDED(system_call_six, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
long system_call_six(long number, long a, long b, long c, long d, long e, long f);

// For a series of calls that must all be made or none, or that a library makes. If it returns true,
// the calls with these needs stay allowed until system_end().
bool system_begin(unsigned needs);
void system_end(void);

call_set system_forbidden_calls(void);

// Other threads may still be making the calls that this forbids, until system_is_busy() is false.
void system_set_forbidden_calls(call_set calls);
bool system_is_busy(void);

// For the child of a fork, where other threads' calls will never end.
void system_after_fork(void);

// Keeps signal handlers out of a step that could be neither abandoned nor finished by a forked
// child. Where a sandbox forbids that, the step goes unprotected.
struct blocked_signals {
    uint64_t old_mask;
    bool are_blocked;
};

struct blocked_signals system_block_signals(void);
void system_unblock_signals(struct blocked_signals signals);

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): from glibc 2.32
extern char __libc_single_threaded __attribute__((weak, visibility("default")));

// True only if no other thread exists. Each namespace of dlmopen() has a C library that knows only
// of the threads that it started, and the loader raises its version when it makes a second one.
static inline bool system_has_one_thread(void)
{
    return &__libc_single_threaded && __libc_single_threaded && _r_debug.r_version < 2;
}

bool system_can_read(uintptr_t address);

// Copies memory that another thread may unmap meanwhile. False if it has, or a sandbox forbids it.
bool system_copy(void *copy, const void *address, size_t size);
