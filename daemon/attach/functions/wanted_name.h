// Compares symbols with the name by which a user knows a function. That is the symbol itself, or
// its demangled name, with or without parameters and template arguments.
#pragma once

#include <stdbool.h>

enum { MOST_NEAR_NAMES = 3 };

struct wanted_name {
    const char *text;
    char *identifier; // which a mangled symbol must hold to be worth demangling
    struct near_name {
        char *text;
        unsigned distance;
    } near[MOST_NEAR_NAMES]; // the nearest first
};

struct wanted_name wanted_name_create(const char *text);
void wanted_name_free(struct wanted_name *name);

enum name_match {
    MATCH_NONE,
    MATCH_FUNCTION,
    MATCH_CLONE, // a copy or part that the compiler made, whose arguments may differ
};

enum name_match wanted_name_match(const struct wanted_name *name, const char *symbol);

bool wanted_name_is_clone(const char *symbol);

// Keeps the symbol's name in `near` if the user may have meant it.
void wanted_name_consider(struct wanted_name *name, const char *symbol);
