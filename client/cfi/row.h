// How to find the caller's registers at one address: a row of DWARF's table. The frame's address
// (CFA) is the stack pointer before the call that made it.
#pragma once

#include "client/cfi/cfi.h"
#include "client/cfi/entry.h"

enum place_kind {
    PLACE_SAME,
    PLACE_UNDEFINED,
    PLACE_AT_OFFSET,     // it is saved at CFA + `value`
    PLACE_OFFSET,        // it is CFA + `value`
    PLACE_REGISTER,      // it is the register `number` + `value`
    PLACE_AT_EXPRESSION, // it is saved where the expression says
    PLACE_EXPRESSION,    // it is what the expression says
};

struct place {
    uint8_t kind;
    uint8_t number;
    uint16_t size; // of an expression, whose address is `value`
    uint64_t value;
};

struct cfi_row {
    struct place cfa; // a register or an expression
    struct place registers[CFI_REGISTERS];
};

bool cfi_find_row(const struct cfi_entry *entry, uintptr_t address, struct cfi_row *row);
