// The kernel, as the client uses it. Nothing here changes errno, is a cancellation point, calls
// malloc, or goes through a function that the shim replaces.
#pragma once

#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>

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

// system_call(SYS_name, arguments...) returns the result or a negative errno.
#define system_call(...) SYSTEM_CALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYSTEM_CALL_PADDED(number, a, b, c, d, e, f, ...) \
    system_call_six(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
long system_call_six(long number, long a, long b, long c, long d, long e, long f);

// Zeroed private memory, or NULL.
void *pages_map(size_t size);

// The same, for a session's own use: a forked child does not get a copy.
void *pages_map_unforked(size_t size);

// Returns the new address, or NULL with the old mapping intact.
void *pages_resize(void *pages, size_t old_size, size_t size);

// Shares a file's bytes, in place of what is at `address` unless that is NULL. NULL on failure.
void *pages_share(void *address, size_t size, int fd, uint64_t offset);

// Puts zeroed private memory in place of a mapping, with no moment in which it is missing.
void pages_replace(void *pages, size_t size);

// Gives the memory back and keeps the addresses, which then read as zero.
void pages_discard(void *pages, size_t size);

void pages_unmap(void *pages, size_t size);

// True only if no other thread exists. Each namespace of dlmopen() has a C library that knows only
// of the threads that it started, and the loader raises its version when it makes a second one.
static inline bool system_has_one_thread(void)
{
    return __libc_single_threaded && _r_debug.r_version < 2;
}

bool system_can_read(uintptr_t address);
