// The compilation units of one module. Each is read and indexed when it is first needed.
#pragma once

#include "daemon/symbols/unit_index.h"

struct unit {
    Dwarf_Die root; // in split DWARF, the skeleton
    struct dwarf_split *split;
    struct unit_index index;
};

struct unit_set;

// Returns NULL if the file has no usable DWARF. The file and the folders must outlive the set.
// `path` is the module's.
struct unit_set *unit_set_open(const struct elf_file *file, struct debug_folders *folders,
                               const char *path);
void unit_set_close(struct unit_set *units);

// The unit whose code holds the address, with its line table loaded; or NULL.
struct unit *unit_set_find(struct unit_set *units, uint64_t address);

// The unit that a DIE belongs to, or NULL.
struct unit *unit_set_owner(struct unit_set *units, Dwarf_Die *die);

// Finds the DIE that an attribute of `die` refers to, and loads it if need be.
bool unit_set_follow(struct unit_set *units, Dwarf_Die *die, unsigned name, Dwarf_Die *target);

// Loads the unit at an offset in .debug_info, which is 0 for the first, and does not index it.
bool unit_set_read_root(struct unit_set *units, Dwarf_Off offset, Dwarf_Die *root, Dwarf_Off *next);

// Call this before asking libdw where a variable is.
void unit_set_load_locations(struct unit_set *units);
