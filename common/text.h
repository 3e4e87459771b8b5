// The little text handling that a client needs. Unlike snprintf() and fnmatch(), it allocates
// nothing, takes no lock and needs almost no stack.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A string being built in a fixed buffer. It ends with NUL after each addition.
struct text {
    char *buffer;
    size_t size;
    size_t length;
    bool is_cut;
};

#define TEXT_IN(array) ((struct text){.buffer = (array), .size = sizeof(array)})

static inline bool text_equals(const char *one, const char *other)
{
    while (*one && *one == *other)
        one++, other++;
    return *one == *other;
}

void text_add(struct text *text, const char *more);
void text_add_number(struct text *text, uint64_t number, unsigned base);

// The one glob dialect. * stands for any bytes, ? for any one, and [a-c] or [!a-c] for one in or
// out of a set; a backslash quotes the next byte. A name also matches if it does so with all
// brackets and backslashes taken as plain bytes, so `pool[12]` matches both pool1 and pool[12].
bool text_matches(const char *glob, const char *name);
