// Split DWARF: a skeleton unit in the binary holds addresses and lines, and names a .dwo file that
// holds the rest. libdw can join the two, but maps the file and may block in opening it, so we do.
#pragma once

#include "daemon/symbols/debug_search.h"
#include "daemon/symbols/dwarf_image.h"

struct dwarf_split {
    Dwarf_Die root;
    struct dwarf_image *image;
    const struct dwarf_image *skeleton_image;
    Dwarf_Half version;
    Dwarf_Addr base_address;
    Dwarf_Word ranges_base;
};

// Returns NULL if the unit is no skeleton or its other half is not found. `path` is the binary's.
struct dwarf_split *dwarf_split_open(const struct dwarf_image *image, Dwarf_Die *skeleton,
                                     struct debug_folders *folders, const char *path);
void dwarf_split_close(struct dwarf_split *split);

// Walks the address ranges of a DIE, in a split unit or not. Set the first two fields, and zero
// the others.
struct die_ranges {
    Dwarf_Die *die;
    const struct dwarf_split *split; // NULL in an ordinary unit
    Dwarf_Addr start, end;
    Dwarf_Addr base;
    ptrdiff_t offset;
};

bool die_ranges_next(struct die_ranges *ranges);
