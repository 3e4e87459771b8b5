// A module in which functions are looked for by name. What is slow to read waits until it is
// needed.
#pragma once

#include "daemon/symbols/unit_set.h"

struct function_symbol {
    const char *name;
    const char *source; // the file that a local one was compiled from, or NULL
    uint64_t value, size;
    bool is_local;
    bool is_indirect;
};

struct searched_module {
    const char *path;
    struct debug_folders *folders;
    struct elf_file *binary;                 // NULL if it cannot be read
    ARRAY(struct function_symbol) functions; // one may be there twice
    bool is_stripped;                        // so only those that it exports are known

    bool has_sought_debug_file, has_opened_units;
    struct elf_file *debug_file;
    struct unit_set *units;
};

// The descriptor stays the caller's. The path and the folders must outlive the module.
void searched_module_open(struct searched_module *module, int fd, const char *path,
                          struct debug_folders *folders);
void searched_module_close(struct searched_module *module);

// Adds the functions that only a separate debug file names.
void searched_module_add_debug_file(struct searched_module *module);

// Its DWARF, or NULL.
struct unit_set *searched_module_units(struct searched_module *module);

// Whether clang or rustc compiled any of it.
bool searched_module_is_from_llvm(const struct searched_module *module);
