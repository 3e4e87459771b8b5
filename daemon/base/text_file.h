// Reads a small file that a person has written, whatever their editor made of it.
#pragma once

#include "daemon/base/error.h"

// Gives the text with no byte order mark and with \n alone ending its lines. UTF-16 becomes UTF-8.
// The path may name a pipe. The caller frees the text.
int text_file_read(const char *path, char **text, struct error *error);
