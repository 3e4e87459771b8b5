// A profile in text, one line at a time, as people save it: with any line ending, a byte-order mark
// or stray blanks, and in UTF-16 if that has its mark. Other bytes are passed on as they are.
#pragma once

#include "daemon/base/array.h"
#include "daemon/profile/input.h"

enum { LINES_LONGEST = 16 << 20 }; // bytes

// Set `input` and `error`, and zero the rest.
struct lines {
    struct input *input;
    struct error *error;
    int status;    // 0, or the negative errno of the first failure
    char *text;    // the current line, trimmed and never empty; it may be changed in place
    size_t number; // of that line, from 1

    ARRAY(char) buffer;
    size_t taken;
    bool is_drained;
};

// Whether the input's first bytes are text.
bool lines_recognise(const struct input *input);

// Moves to the next line that is not blank. False at the end, and after any failure.
bool lines_next(struct lines *lines);
void lines_free(struct lines *lines);

// Fails with "FILE:LINE: ...", unless something has failed before. Returns false.
__attribute__((format(printf, 2, 3))) bool lines_fail(struct lines *lines, const char *format, ...);

// Each of these skips blanks, and moves `*text` on only if it finds what it looks for.
bool lines_take(char **text, const char *word);
bool lines_take_decimal(char **text, uint64_t *number);
bool lines_take_hex(char **text, uint64_t *number); // with or without 0x
