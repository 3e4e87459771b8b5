// Where a file's functions begin and end, by its .eh_frame_hdr and .eh_frame, which `strip` keeps.
#pragma once

#include "daemon/symbols/elf/elf_file.h"

struct unwind_table;

// NULL if it has no usable table. `file` may be NULL, and must outlive the table.
struct unwind_table *unwind_table_read(const struct elf_file *file);
void unwind_table_destroy(struct unwind_table *table);

// How far an ELF address lies into its function. 0 if the table does not cover it.
uint32_t unwind_table_offset(const struct unwind_table *table, uint64_t address);
