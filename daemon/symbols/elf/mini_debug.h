// The small ELF file that Fedora, RHEL and others keep in a stripped file's .gnu_debugdata. Its
// symbol table has the functions that .dynsym lacks.
#pragma once

#include "daemon/symbols/elf/elf_file.h"

// NULL if there is none, or it is damaged or too large. `file` may be NULL.
struct elf_file *mini_debug_open(const struct elf_file *file);
