// What one walk over a compilation unit's DIEs learns: which function holds each address, and
// which scope holds each function, class and namespace.
#pragma once

#include "daemon/symbols/dwarf_split.h"
#include "daemon/symbols/range_index.h"

struct unit_scope {
    Dwarf_Die die;
    uint32_t parent; // index plus one; 0 at the top of the unit
};

struct unit_index {
    const struct dwarf_split *split;
    ARRAY(struct unit_scope) scopes; // in the order of the file
    struct range_index functions;    // a value is an index in `scopes`
    // The linker moves discarded functions to address 0, where their lines mix with real ones.
    uint64_t discarded_end;
};

// `split` is the one whose root this is, or NULL.
void unit_index_build(struct unit_index *index, Dwarf_Die *root, const struct dwarf_split *split);
void unit_index_free(struct unit_index *index);

// Writes the function that holds the address, then each call inlined there, outermost first.
size_t unit_index_calls(const struct unit_index *index, uint64_t address, Dwarf_Die *calls,
                        size_t capacity);

// Finds the function, class or namespace that a DIE of this unit is declared in.
bool unit_index_parent(const struct unit_index *index, const Dwarf_Die *die, Dwarf_Die *parent);
