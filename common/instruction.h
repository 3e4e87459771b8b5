// Splits an x86-64 instruction into its parts. It knows every instruction's length, and nothing of
// what it does.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LONGEST_INSTRUCTION = 15 };

enum opcode_map { MAP_PLAIN, MAP_0F, MAP_0F38, MAP_0F3A, MAP_OTHER };

struct instruction {
    uint8_t length;
    uint8_t map, opcode;
    bool is_vector; // it has a VEX or EVEX prefix
    bool has_rex, is_wide, is_16_bit;
    bool has_other_prefix; // any but REX and the operand size

    // Registers are numbered as the processor does, from rax = 0 to r15 = 15.
    uint8_t opcode_register; // in the opcode's low bits, for those that have one there
    uint8_t modrm_at;        // 0 if it has none
    uint8_t reg;
    bool is_memory;      // otherwise the operand is the register `base`
    int8_t base, index;  // or -1
    uint8_t relative_at; // where a displacement from the next instruction lies, or 0
    int32_t displacement;
    int64_t immediate;
};

// False if the bytes are no instruction, or end before it does.
bool instruction_decode(const uint8_t *code, size_t size, struct instruction *instruction);

enum flow {
    FLOW_ON,
    FLOW_BRANCH, // these three go `immediate` bytes past the instruction's end
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_LOOP, // as FLOW_BRANCH, but it has no long form
    FLOW_INDIRECT_CALL,
    FLOW_END, // a return, an indirect jump or a trap
};

enum flow instruction_flow(const struct instruction *instruction);

static inline bool flow_has_target(enum flow flow)
{
    return flow == FLOW_BRANCH || flow == FLOW_JUMP || flow == FLOW_CALL || flow == FLOW_LOOP;
}

// Whether it is one of those with which assemblers and linkers fill a gap.
bool instruction_is_padding(const struct instruction *instruction);
