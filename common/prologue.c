#include "common/prologue.h"

#include <string.h>

enum { DEEPEST = 1 << 20, NONE = -1 };

static const register_set CALLEE_SAVED =
    1 << RBX | 1 << RBP | 1 << R12 | 1 << R13 | 1 << R14 | 1 << R15;

// How an instruction uses one of its two operands.
enum use { UNUSED, READ, WRITTEN, UPDATED };

struct effect {
    bool is_known;
    enum use reg, operand;
    bool is_reg_a_byte, is_operand_a_byte;
    register_set reads, writes; // apart from those
};

static struct effect arithmetic_effect(const struct instruction *instruction)
{
    enum { COMPARE = 7, XOR = 6 };
    unsigned operation = instruction->opcode >> 3;
    bool is_byte = !(instruction->opcode & 1);
    enum use target = operation == COMPARE ? READ : UPDATED;

    if (operation == XOR && !instruction->is_memory && instruction->base == instruction->reg)
        return (struct effect){true, WRITTEN, UNUSED, is_byte};
    if (instruction->opcode & 2)
        return (struct effect){true, target, READ, is_byte, is_byte};
    return (struct effect){true, READ, target, is_byte, is_byte};
}

static struct effect plain_effect(const struct instruction *instruction)
{
    uint8_t opcode = instruction->opcode;
    unsigned extension = instruction->reg % 8;
    bool is_byte = !(opcode & 1);

    if (opcode < 0x40 && opcode % 8 < 4)
        return arithmetic_effect(instruction);
    switch (opcode) {
    case 0x63: // movslq
    case 0x8b: // mov
    case 0x8d: // lea
        return (struct effect){true, WRITTEN, READ};
    case 0x80: // arithmetic with an immediate
    case 0x81:
    case 0x83:
        return (struct effect){true, UNUSED, extension == 7 ? READ : UPDATED, false, is_byte};
    case 0x84: // test
    case 0x85:
        return (struct effect){true, READ, READ, is_byte, is_byte};
    case 0x88: // mov
    case 0x89:
        return (struct effect){true, READ, WRITTEN, is_byte, is_byte};
    case 0xc1: // shifts
    case 0xd1:
        return (struct effect){true, UNUSED, UPDATED};
    case 0xf6: // test
        return (struct effect){extension == 0, UNUSED, READ, false, true};
    case 0xf7: // not, neg; mul, imul
        if (extension == 2 || extension == 3)
            return (struct effect){true, UNUSED, UPDATED};
        return (struct effect){(extension == 4 || extension == 5) && !instruction->is_16_bit,
                               UNUSED, READ, .reads = 1 << RAX, .writes = 1 << RAX | 1 << RDX};
    default:
        return (struct effect){0};
    }
}

static struct effect escaped_effect(const struct instruction *instruction)
{
    uint8_t opcode = instruction->opcode;

    if (opcode >> 4 == 4 || opcode == 0xaf) // cmov, imul
        return (struct effect){true, UPDATED, READ};
    if (opcode >> 4 == 9) // set
        return (struct effect){true, UNUSED, UPDATED, false, true};
    if ((opcode & 0xf6) == 0xb6) // movzx, movsx
        return (struct effect){true, WRITTEN, READ, false, !(opcode & 1)};
    return (struct effect){0};
}

static void use_register(struct effect *effect, const struct instruction *instruction, int number,
                         enum use use, bool is_byte)
{
    // With no REX prefix, the byte registers from 4 on are ah to bh.
    register_set set =
        (register_set)(1 << (is_byte && !instruction->has_rex ? number % 4 : number));
    bool is_partial = is_byte || instruction->is_16_bit;

    if (use == READ || use == UPDATED || (use == WRITTEN && is_partial))
        effect->reads |= set;
    if (use == WRITTEN || use == UPDATED)
        effect->writes |= set;
}

// Whether all of a store lies below what has been pushed.
static bool is_in_frame(const struct prologue *prologue, const struct instruction *instruction,
                        bool is_byte)
{
    int64_t base = instruction->base == RSP ? prologue->depth : prologue->frame_at;
    int size = is_byte ? 1 : instruction->is_wide ? 8 : instruction->is_16_bit ? 2 : 4;

    return (instruction->base == RSP || (instruction->base == RBP && prologue->frame_at)) &&
           instruction->index == NONE && !instruction->has_other_prefix &&
           base - instruction->displacement - size >= prologue->last_push;
}

static bool apply(struct prologue *prologue, register_set reads, register_set writes)
{
    prologue->needed |= reads & ~prologue->written;
    for (int number = 0; number < REGISTERS; number++) {
        bool matters = (prologue->needed | CALLEE_SAVED | 1 << RSP) >> number & 1;
        if (writes >> number & 1 && matters && !prologue->pushed_at[number])
            return false;
    }
    prologue->written |= writes;
    if (writes & 1 << RBP)
        prologue->frame_at = 0;
    return true;
}

static bool step_with_operands(struct prologue *prologue, const struct instruction *instruction)
{
    struct effect effect =
        instruction->map == MAP_PLAIN ? plain_effect(instruction) : escaped_effect(instruction);

    if (!effect.is_known)
        return false;
    use_register(&effect, instruction, instruction->reg, effect.reg, effect.is_reg_a_byte);
    if (!instruction->is_memory) {
        use_register(&effect, instruction, instruction->base, effect.operand,
                     effect.is_operand_a_byte);
        return apply(prologue, effect.reads, effect.writes);
    }

    if (instruction->base != NONE)
        effect.reads |= (register_set)(1 << instruction->base);
    if (instruction->index != NONE)
        effect.reads |= (register_set)(1 << instruction->index);
    return (effect.operand == READ ||
            (effect.operand == WRITTEN &&
             is_in_frame(prologue, instruction, effect.is_operand_a_byte))) &&
           apply(prologue, effect.reads, effect.writes);
}

static bool push(struct prologue *prologue, int number)
{
    prologue->last_push = prologue->depth += 8;
    if (!(prologue->written >> number & 1) && !prologue->pushed_at[number]) {
        prologue->pushed_at[number] = prologue->depth;
        prologue->needed |= (register_set)(1 << number);
    }
    return number != RSP;
}

bool prologue_step(struct prologue *prologue, const struct instruction *instruction)
{
    uint8_t opcode = instruction->opcode;
    bool is_plain = instruction->map == MAP_PLAIN;
    bool is_on_registers = is_plain && instruction->is_wide && !instruction->is_memory;

    if (instruction->is_vector || instruction->map > MAP_0F)
        return false;
    if (instruction_is_padding(instruction))
        return opcode != 0xcc;
    if (is_plain && opcode >> 3 == 0x50 >> 3)
        return !instruction->is_16_bit && push(prologue, instruction->opcode_register);

    if (is_on_registers && (opcode == 0x83 || opcode == 0x81) && instruction->base == RSP &&
        instruction->reg == 5) { // sub
        if (instruction->immediate < 0 || instruction->immediate > DEEPEST)
            return false;
        prologue->depth += (int32_t)instruction->immediate;
        return true;
    }

    if (!step_with_operands(prologue, instruction))
        return false;
    if (is_on_registers && opcode == 0x89 && instruction->reg == RSP && instruction->base == RBP)
        prologue->frame_at = prologue->depth;
    return true;
}

// An instruction with the operands `offset(%rsp), %number`.
static size_t write_from_stack(uint8_t *code, uint8_t opcode, int number, int32_t offset)
{
    bool is_short = offset <= INT8_MAX;

    code[0] = number < R8 ? 0x48 : 0x4c;
    code[1] = opcode;
    code[2] = (uint8_t)((is_short ? 0x44 : 0x84) | (number % 8) << 3);
    code[3] = 0x24;
    memcpy(code + 4, &offset, is_short ? 1 : 4);
    return is_short ? 5 : 8;
}

size_t prologue_write_undo(const struct prologue *prologue, uint8_t *code)
{
    enum { MOV = 0x8b, LEA = 0x8d };
    size_t size = 0;

    for (int number = 0; number < REGISTERS; number++)
        if (prologue->written >> number & 1 && prologue->pushed_at[number])
            size += write_from_stack(code + size, MOV, number,
                                     prologue->depth - prologue->pushed_at[number]);
    if (prologue->depth)
        size += write_from_stack(code + size, LEA, RSP, prologue->depth);
    return size;
}
