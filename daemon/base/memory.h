// Allocation for the tools. None of these returns NULL: out of memory, the tool says so and exits.
#pragma once

#include <stddef.h>
#include <stdio.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

__attribute__((returns_nonnull)) void *memory_zeroed(size_t count, size_t size);

// The same, for a large array of which little may be used: its pages are not resident until then.
__attribute__((returns_nonnull)) void *memory_untouched(size_t count, size_t size);

__attribute__((returns_nonnull)) void *memory_resize(void *block, size_t count, size_t size);
__attribute__((returns_nonnull)) char *memory_copy_text(const char *text);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *memory_format(const char *format, ...);

// A stream that writes to memory.
struct memory_stream {
    FILE *stream; // NULL once it is closed
    char *bytes;  // the caller's to free; they end with a NUL that `size` leaves out
    size_t size;
};

// The struct must not move until it is closed.
FILE *memory_stream_open(struct memory_stream *memory);

// It may be closed already, or zeroed.
void memory_stream_close(struct memory_stream *memory);
