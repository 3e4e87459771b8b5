// The libraries that a program starts with, as its own loader finds them in this environment. None
// of the program's code is run.
#pragma once

#include "daemon/base/array.h"
#include "daemon/base/error.h"
#include "daemon/symbols/elf/elf_file.h"

typedef ARRAY(char *) path_list;

// The path of its loader, or NULL if it has none. It lasts as long as the file is open.
const char *libraries_find_loader(const struct elf_file *program);

// Appends their paths, which the caller frees.
int libraries_list(const char *loader, const char *program, path_list *paths, struct error *error);
