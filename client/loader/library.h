// Reads the dynamic linking tables of a module that the loader has mapped and relocated. Unlike
// dlsym(), a lookup here sees one module alone, gives the table entry, and never allocates.
#pragma once

#include <stdbool.h>
#include <sys/mman.h>

#include "client/loader/notes.h"

struct relocations {
    const ElfW(Rela) * entries;
    size_t count;
};

struct library {
    uintptr_t base;
    struct segments segments;
    bool is_executable;
    bool offers_old_versions; // to lookups, which otherwise find only a default version

    ElfW(Sym) * symbols;
    const char *names;
    const uint32_t *gnu_hash, *old_hash;
    const uint16_t *versions;
    struct relocations data, calls;
};

// It leaves out `segments`. This and the two lookups below call no function of the C library.
struct library library_of(const struct link_map *map);

// Visits the modules in the order in which the loader searches them, until `visit` returns true.
// Returns whether it did. It holds the lock that guards the loader's list, which may be nested.
bool library_search(bool (*visit)(const struct library *library, void *context), void *context);

// The module's own definition of a name, or NULL.
ElfW(Sym) * library_find(const struct library *library, const char *name);

// The same as an address to call, or NULL if it is no function.
void *library_function(const struct library *library, const char *name);

// Where a call by that name goes, or 0. dlsym() would give the executable's stub if that takes the
// function's address.
uintptr_t library_resolve(const char *name);

// The exported function that holds an address, or NULL. It takes no lock, and is linear.
const char *library_function_at(uintptr_t address);

// The PROT_ flags that the loader gave an address, or PROT_NONE if it is not in this module.
int library_protection(const struct library *library, const void *address);

static inline bool library_holds(const struct library *library, const void *address)
{
    return library_protection(library, address) != PROT_NONE;
}
