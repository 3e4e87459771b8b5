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
    const struct replacement *replacements; // for redirect_by_name()
};

typedef uintptr_t reference_chooser(const struct reference *reference);

// Sets each reference of every module to what `choose` returns for it.
void redirect_references(struct redirection *redirection, reference_chooser *choose);

// The same for the one module that holds `address`.
void redirect_references_of(struct redirection *redirection, const void *address,
                            reference_chooser *choose);

struct replacement {
    const char *name;
    void *function;
    void **original;     // set to the definition that calls went to, or left NULL if there is none
    bool may_miss_later; // go on if the definition cannot be written, which later modules then find
};

// The usual case: redirects the first definition of each name, and the other modules' references
// to it. The list ends with a zeroed entry. False if the first name has no definition, too.
bool redirect_by_name(const struct replacement *replacements);
