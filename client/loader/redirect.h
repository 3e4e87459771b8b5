// Points a module's functions at replacements, without exporting their names.
//
// A function is redirected in two places: its entry in the symbol table of the module that defines
// it, which lazy binding, dlopen() and dlsym() read, and the words that are bound to it already.
// Either every word is written, or none. Pages get their protection back, and no page of code is
// made writable.
#pragma once

#include "client/loader/library.h"

struct redirection;

// Lists the words to write, with the functions below. Returns false to write none.
typedef bool redirection_planner(struct redirection *redirection);

// Returns whether the words were written. Other threads may run, but cannot add or remove a module
// between the plan and the writing.
bool redirect(redirection_planner *plan);

// `symbol` is a function that `library` defines.
void redirect_definition(struct redirection *redirection, const struct library *library,
                         ElfW(Sym) * symbol, uintptr_t replacement);

// A word that the loader has set to a symbol's address, or will set at the first call.
struct reference {
    const struct library *library;
    const char *name;
    uintptr_t value;
    bool is_call; // it serves for calls alone, so no code can compare it with another
};

// Sets each reference of every module but ours to what `choose` returns for it.
void redirect_references(struct redirection *redirection,
                         uintptr_t (*choose)(const struct reference *reference));
