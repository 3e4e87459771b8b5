// Follows the first instructions of an x86-64 function for as long as they could be undone.
//
// They can be while they have written to no memory but the function's own frame, and every value
// from the entry that is needed is still in a register or in the frame. Only a short list of forms
// is understood.
#pragma once

#include "common/instruction.h"

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15, REGISTERS };

typedef uint16_t register_set;

// The low bytes of what a register held at the entry.
struct entry_value {
    uint8_t origin;
    uint8_t size; // 4 or 8, or 0 if it is no such value
};

// A zeroed one is at the function's entry. Depths are in bytes below the stack pointer there.
struct prologue {
    register_set needed;       // whose values at the entry have been read, or will be by a hook
    register_set needed_whole; // of those, the ones of which more than 32 bits have been read
    register_set written;
    struct entry_value copies[REGISTERS]; // what each of those holds
    struct {
        int32_t depth;
        uint8_t size;
    } saves[REGISTERS]; // where in the frame each entry value is
    int32_t depth;
    int32_t frame_at; // where rbp points, if it is a frame pointer; otherwise 0
};

// Takes in the next instruction. False if it could not be undone.
bool prologue_step(struct prologue *prologue, const struct instruction *instruction);

// Writes code that brings the registers back to what a call of the function needs, and returns its
// size.
enum { MOST_UNDO_BYTES = 8 * REGISTERS };
size_t prologue_write_undo(const struct prologue *prologue, uint8_t *code);
