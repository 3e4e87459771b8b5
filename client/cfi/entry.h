// A function's entry in .eh_frame (its FDE), with what it has in common with others (its CIE).
#pragma once

#include "client/cfi/reader.h"
#include "client/loader/module.h"

struct cfi_entry {
    uintptr_t start; // of the function
    uint64_t code_factor;
    int64_t data_factor;
    uint64_t return_register;
    uint8_t pointer_encoding;
    bool is_signal_frame;
    struct reader common_instructions, instructions;
};

// False if the module has none for that address, or one that makes no sense.
bool cfi_find_entry(const struct loaded_module *module, uintptr_t address, struct cfi_entry *entry);
