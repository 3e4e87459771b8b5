// Follows the first instructions of an x86-64 function for as long as they could be undone.
//
// They can be while they have written to no memory but the function's own frame, and to no register
// whose old value is needed and has not been pushed. Only a short list of forms is understood.
#pragma once

#include "common/instruction.h"

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15, REGISTERS };

typedef uint16_t register_set;

// A zeroed one is at the function's entry. Depths are in bytes below the stack pointer there.
struct prologue {
    register_set needed; // whose values at the entry have been read, or will be by a hook
    register_set written;
    int32_t depth;
    int32_t pushed_at[REGISTERS]; // 0 if it has not been
    int32_t last_push;
    int32_t frame_at; // where rbp points, if it is a frame pointer; otherwise 0
};

// Takes in the next instruction. False if it could not be undone.
bool prologue_step(struct prologue *prologue, const struct instruction *instruction);

// Writes code that brings the registers back to what a call of the function needs, and returns its
// size.
enum { MOST_UNDO_BYTES = 8 * REGISTERS };
size_t prologue_write_undo(const struct prologue *prologue, uint8_t *code);
