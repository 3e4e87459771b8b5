// The type of a parameter or a result, as far as it decides how x86-64 passes the value.
#pragma once

#include "daemon/symbols/unit_set.h"

enum value_kind {
    VALUE_UNKNOWN,
    VALUE_VOID,
    VALUE_INTEGER,
    VALUE_POINTER,
    VALUE_FLOATING,
    VALUE_WORDS,        // a struct of integers and pointers, in up to two registers
    VALUE_IN_MEMORY,    // a larger one
    VALUE_BY_REFERENCE, // a C++ object that must keep its address
};

struct value_type {
    enum value_kind kind;
    uint64_t size;
    bool is_void_pointer;
};

// Of a parameter, or of what a function returns.
struct value_type value_type_read(struct unit_set *units, const Dwarf_Die *die);

// "a pointer", for messages.
const char *value_type_describe(struct value_type type);
