// Reads a small file that a person has written: a config, suppression or baseline file.
#pragma once

#include <stddef.h>

#include "daemon/base/error.h"

// Takes UTF-8, or UTF-16 that begins with its byte-order mark, and fails with -EILSEQ on the rest.
// Gives UTF-8 with no mark and with \n alone ending its lines. The path may name a pipe. The caller
// frees the text.
int text_file_read(const char *path, char **text, struct error *error);

// The same for bytes that have been read from the file already.
int text_file_decode(char *bytes, size_t size, const char *path, char **text, struct error *error);

// Cuts the next line off `*rest`, which becomes NULL after the last. The line is trimmed, and its
// no-break spaces, which come of pasting from a web page, become spaces.
char *text_file_next_line(char **rest);

// Cuts the white space off both ends of a part of a line.
char *text_file_trim(char *text);
