// A function's parameters as its DWARF gives them, and where each is at its entry on x86-64.
//
// A place is numbered as a hook's argument is: 1 to 6 are the integer registers, and those that
// follow are the words on the stack. 0 is none of them.
#pragma once

#include "daemon/attach/functions/value_type.h"

enum { MOST_PARAMETERS = 32, MOST_PARAMETER_WORDS = 2 };

struct parameter {
    const char *name; // or NULL
    struct value_type type;
    bool is_this;
    unsigned place, words;                 // by the calling convention
    unsigned actual[MOST_PARAMETER_WORDS]; // where its words are, since LLVM may break that
};

struct prototype {
    struct value_type result;
    struct parameter parameters[MOST_PARAMETERS];
    unsigned count;
    unsigned place_count;
    uint64_t stack_words;
    bool is_incomplete; // more parameters follow, whose places are not known
    bool is_doubtful;   // they may have been moved, and the DWARF does not show where
};

// The DIE of the function that holds an address. Returns its unit, or NULL.
struct unit *prototype_find(struct unit_set *units, uint64_t address, Dwarf_Die *function);

// False if the DWARF has no types. `is_local` is as the function's symbol says.
bool prototype_read(struct unit_set *units, uint64_t address, bool is_local,
                    struct prototype *prototype);
