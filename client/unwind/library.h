// Reads the dynamic linking tables of a module that the loader has mapped and relocated. Unlike
// dlsym(), a lookup here sees one module alone, gives the table entry, and never allocates.
#pragma once

#include <link.h>
#include <stdbool.h>

struct relocations {
    const ElfW(Rela) * entries;
    size_t count;
};

struct library {
    uintptr_t base;
    const ElfW(Phdr) * segments;
    size_t segment_count;
    bool is_executable;

    ElfW(Sym) * symbols;
    const char *names;
    const uint32_t *gnu_hash, *old_hash;
    struct relocations data, calls;
};

// Visits the modules in the order in which the loader searches them, until `visit` returns true.
// Returns whether it did.
bool library_search(bool (*visit)(const struct library *library, void *context), void *context);

// The module's own definition of a name, or NULL.
ElfW(Sym) * library_find(const struct library *library, const char *name);

// The exported function that holds an address, or NULL. It takes no lock, and is linear.
const char *library_function_at(uintptr_t address);

// The PROT_ flags that the loader gave an address, or PROT_NONE if it is not in this module.
int library_protection(const struct library *library, const void *address);

// Whether a relocation stores a symbol's address in a whole word.
bool relocation_is_pointer(const ElfW(Rela) * relocation);

// Whether that word serves for calls alone, so that no code can compare it with another.
bool relocation_is_call(const ElfW(Rela) * relocation);

static inline const char *library_name_of(const struct library *library,
                                          const ElfW(Rela) * relocation)
{
    return library->names + library->symbols[ELF64_R_SYM(relocation->r_info)].st_name;
}
