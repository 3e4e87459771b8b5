// The names of a module's global variables.
#pragma once

#include <stdint.h>

// `path` leads to the file, and `known_path` is the process's name for it. A file that cannot be
// read has no names.
struct variables *variables_open(const char *path, const char *known_path);
void variables_close(struct variables *variables); // or NULL

// The symbol that holds an ELF address, or NULL.
const char *variables_find(const struct variables *variables, uint64_t address);
