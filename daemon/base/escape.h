// Writes text that came from a profiled program, so that it stays text in the output's language.
// Whatever the input, the output is valid UTF-8 with no control characters.
#pragma once

#include <stddef.h>
#include <stdio.h>

// All but JSON show control characters and bytes that are not UTF-8 as `\x1b` or `\u202e`.
enum escape {
    ESCAPE_TERMINAL,
    ESCAPE_FOLDED, // a semicolon becomes a colon
    ESCAPE_MARKUP, // XML and HTML, between tags or in a quoted attribute
    ESCAPE_JSON,   // inside a string, even in a <script>; a byte that is not UTF-8 becomes U+FFFD
};

void escape_write(FILE *stream, enum escape language, const char *text);

// The terminal columns that the text takes once it is escaped, by the C library's tables.
size_t escape_width(const char *text);

// How many bytes at the start of the text fit in `limit` columns.
size_t escape_fitting(const char *text, size_t limit);

// Writes at most `limit` columns, of which the last is an ellipsis if the text has more.
// Returns how many it wrote.
size_t escape_write_clipped(FILE *stream, enum escape language, const char *text, size_t limit);

// The text if it fits in `limit` columns, and otherwise an ellipsis and its end. The caller frees
// it.
char *escape_keep_end(const char *text, size_t limit);

// What escape_write() would write, for the formats that a library encodes. The caller frees it.
char *escape_copy(enum escape language, const char *text);
