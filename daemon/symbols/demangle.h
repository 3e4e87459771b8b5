// Turns a linker symbol into the name that its author would know it by.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Whether it has the form of a C++ or Rust symbol.
bool demangle_is_mangled(const char *symbol);

// The length of the symbol without its version ("@GLIBC_2.2.5") and without the suffixes that
// compilers give to copies and pieces of a function (".isra.0", ".cold").
size_t demangle_stem_length(const char *symbol);

// The stem, demangled if it can be. The caller frees it.
char *demangle(const char *symbol);
