// A cursor over a module's unwind data, which may be wrong. After one read has failed, all do, and
// give 0.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct extent {
    uintptr_t start, size;
};

struct reader {
    uintptr_t at, end;
    struct extent readable; // the kernel is asked about any other page
    bool has_failed;
};

// How a pointer is stored: a form, and what it is relative to.
enum pointer_encoding {
    POINTER_FORM = 0x0f,
    POINTER_BASE = 0x70,
    POINTER_FROM_ITSELF = 0x10,
};

// Of up to 8 bytes.
uint64_t reader_unsigned(struct reader *reader, size_t size);
int64_t reader_signed(struct reader *reader, size_t size);

uint64_t reader_uleb(struct reader *reader);
int64_t reader_sleb(struct reader *reader);
uintptr_t reader_pointer(struct reader *reader, uint8_t encoding);

// Passes over so many bytes, and returns a cursor over them.
struct reader reader_take(struct reader *reader, uint64_t size);

// A cursor over other bytes of the same module.
static inline struct reader reader_over(const struct reader *reader, uintptr_t start, uintptr_t end)
{
    return (struct reader){start, end, reader->readable};
}

static inline bool reader_has_more(const struct reader *reader)
{
    return !reader->has_failed && reader->at < reader->end;
}
