// The functions or the variables in an ELF symbol table, by address.
#pragma once

#include <stdint.h>

#include "daemon/symbols/elf/elf_file.h"

struct symbol_table;

// Reads the file's SHT_SYMTAB or SHT_DYNSYM, or returns NULL. The file must outlive the table.
struct symbol_table *symbol_table_read(const struct elf_file *file, unsigned section_type);
struct symbol_table *symbol_table_read_variables(const struct elf_file *file,
                                                 unsigned section_type);
void symbol_table_destroy(struct symbol_table *table);

// The best known name of the symbol whose extent holds the address, or NULL.
const char *symbol_table_find(const struct symbol_table *table, uint64_t address);

// Pieces of a function are named after its internal alias. This turns "__GI__IO_puts.cold" into
// "puts", and returns other symbols as they are.
const char *symbol_table_public_name(const struct symbol_table *table, const char *symbol);
