// Builds a line of text from clauses, any of which may be missing.
#pragma once

#include <stdint.h>

// Appends a clause to an allocated text. The separator is left out while the text is empty.
__attribute__((format(printf, 3, 4))) void phrase_add(char **text, const char *separator,
                                                      const char *format, ...);

// A path as a shell would need it typed. The caller frees it.
char *phrase_quote(const char *path);

// The ending that makes a noun plural.
static inline const char *phrase_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
