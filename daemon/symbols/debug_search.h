// Finds the separate files that hold a module's debug information. A file is returned only if its
// build id or checksum proves that it belongs.
#pragma once

#include "daemon/base/array.h"
#include "daemon/symbols/debuginfod.h"
#include "daemon/symbols/elf/elf_file.h"

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

struct debug_folders {
    ARRAY(char *) paths;           // in the order of search
    struct debuginfod *debuginfod; // asked last; NULL keeps the search to the local disk
};

bool debug_search_has_dwarf(const struct elf_file *file);

// The module's debug file or unstripped copy, or NULL. `binary` is NULL if it is not at hand.
struct elf_file *debug_search_module(struct debug_folders *folders, const char *path,
                                     const char *build_id, const struct elf_file *binary);

// The file into which dwz moved what `file`, found at `path`, shares with others; or NULL.
struct elf_file *debug_search_shared(struct debug_folders *folders, const char *path,
                                     const struct elf_file *file);

// The path of `name` in the folder of `path`. The caller frees it.
char *debug_search_beside(const char *path, const char *name);
