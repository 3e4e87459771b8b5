#include "common/prologue.h"

#include <string.h>

enum { DEEPEST = 1 << 20, RED_ZONE = 128, NONE = -1 };

static const register_set CALLEE_SAVED =
    1 << RBX | 1 << RBP | 1 << R12 | 1 << R13 | 1 << R14 | 1 << R15;

// How an instruction uses one of its two operands.
enum use { UNUSED, READ, WRITTEN, UPDATED };

struct effect {
    bool is_known;
    enum use reg, operand;
    bool is_reg_a_byte, is_operand_a_byte;
    bool is_operand_narrow;     // whatever the instruction's size
    bool is_move;               // of one operand to the other
    register_set reads, writes; // apart from those
    register_set reads_whole;
};

static bool is_on_itself(const struct instruction *instruction)
{
    return !instruction->is_memory && (uint8_t)instruction->base == instruction->reg;
}

static struct effect arithmetic_effect(const struct instruction *instruction)
{
    enum { COMPARE = 7, XOR = 6 };
    unsigned operation = instruction->opcode >> 3;
    bool is_byte = !(instruction->opcode & 1);
    enum use target = operation == COMPARE ? READ : UPDATED;

    if (operation == XOR && is_on_itself(instruction))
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
    if (opcode >> 3 == 0xb8 >> 3) // mov of an immediate
        return (struct effect){!instruction->is_16_bit,
                               .writes = (register_set)(1 << instruction->opcode_register)};
    switch (opcode) {
    case 0x63: // movslq
    case 0x8b: // mov
        return (struct effect){true, WRITTEN, READ, .is_operand_narrow = opcode == 0x63,
                               .is_move = true};
    case 0x69: // imul with an immediate
    case 0x6b:
        return (struct effect){true, WRITTEN, READ};
    case 0x8d: // lea
        return (struct effect){instruction->is_memory, WRITTEN, READ};
    case 0x80: // arithmetic with an immediate
    case 0x81:
    case 0x83:
        return (struct effect){true, UNUSED, extension == 7 ? READ : UPDATED, false, is_byte};
    case 0x84: // test
    case 0x85:
        return (struct effect){true, READ, READ, is_byte, is_byte};
    case 0x88: // mov
    case 0x89:
        return (struct effect){true, READ, WRITTEN, is_byte, is_byte, .is_move = true};
    case 0xc1: // shifts
    case 0xd1:
    case 0xd3:
        return (struct effect){true, UNUSED, UPDATED, .reads = opcode == 0xd3 ? 1 << RCX : 0};
    case 0xc6: // mov of an immediate
    case 0xc7:
        return (struct effect){extension == 0, UNUSED, WRITTEN, false, is_byte};
    case 0xf6: // test
        return (struct effect){extension == 0, UNUSED, READ, false, true};
    case 0xf7: // not, neg; mul, imul
        if (extension == 2 || extension == 3)
            return (struct effect){true, UNUSED, UPDATED};
        return (struct effect){(extension == 4 || extension == 5) && !instruction->is_16_bit,
                               UNUSED, READ, .writes = 1 << RAX | 1 << RDX,
                               .reads_whole = 1 << RAX};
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
        return (struct effect){true, WRITTEN, READ, false, !(opcode & 1), true};

    // pxor and xorps that clear a register. No form reads one, so its old value cannot be needed.
    if (opcode == 0x57 || (opcode == 0xef && instruction->is_16_bit))
        return (struct effect){is_on_itself(instruction)};
    return (struct effect){0};
}

static void use_register(struct effect *effect, const struct instruction *instruction, int number,
                         enum use use, bool is_byte, bool is_narrow)
{
    // With no REX prefix, the byte registers from 4 on are ah to bh.
    register_set set =
        (register_set)(1 << (is_byte && !instruction->has_rex ? number % 4 : number));
    bool is_read = use == READ || use == UPDATED;
    bool is_written = use == WRITTEN || use == UPDATED;

    if (is_read)
        effect->reads |= set;
    if (is_written)
        effect->writes |= set;

    // A write to a byte or two passes the rest of the old value on.
    if ((is_read && instruction->is_wide && !is_narrow) ||
        (is_written && (is_byte || instruction->is_16_bit)))
        effect->reads_whole |= set;
}

static uint8_t operand_size(const struct instruction *instruction, const struct effect *effect)
{
    if (effect->is_operand_a_byte)
        return 1;
    if (instruction->is_16_bit)
        return 2;
    return instruction->is_wide && !effect->is_operand_narrow ? 8 : 4;
}

// What the low `size` bytes of a register hold.
static struct entry_value value_in(const struct prologue *prologue, int number, uint8_t size)
{
    struct entry_value value = prologue->written >> number & 1
                                   ? prologue->copies[number]
                                   : (struct entry_value){(uint8_t)number, 8};

    if (number == RSP || size < 4)
        return (struct entry_value){0};
    return (struct entry_value){value.origin, value.size < size ? value.size : size};
}

// How many bytes of a register's value at the entry the undoing must bring back.
static uint8_t size_to_restore(const struct prologue *prologue, int number)
{
    if (!(prologue->written >> number & 1))
        return 0;
    if ((prologue->needed_whole | CALLEE_SAVED | 1 << RSP) >> number & 1)
        return 8;
    return prologue->needed >> number & 1 ? 4 : 0;
}

// The register that has enough of `origin`'s value at the entry, or NONE.
static int find_copy(const struct prologue *prologue, int origin)
{
    for (int number = 0; number < REGISTERS; number++)
        if (prologue->copies[number].origin == origin &&
            prologue->copies[number].size >= size_to_restore(prologue, origin))
            return number;
    return NONE;
}

static bool needs_copy(const struct prologue *prologue, int number)
{
    return prologue->saves[number].size < size_to_restore(prologue, number);
}

static bool can_undo(const struct prologue *prologue)
{
    for (int number = 0; number < REGISTERS; number++)
        if (needs_copy(prologue, number) && find_copy(prologue, number) == NONE)
            return false;
    return true;
}

static void apply(struct prologue *prologue, const struct effect *effect)
{
    prologue->needed |= (effect->reads | effect->reads_whole) & ~prologue->written;
    prologue->needed_whole |= effect->reads_whole & ~prologue->written;
    prologue->written |= effect->writes;
    for (int number = 0; number < REGISTERS; number++)
        if (effect->writes >> number & 1)
            prologue->copies[number] = (struct entry_value){0};
    if (effect->writes & 1 << RBP)
        prologue->frame_at = 0;
}

// False if the bytes are not all in the frame or its red zone.
static bool store(struct prologue *prologue, int64_t depth, uint8_t size, struct entry_value value)
{
    if (depth < size || depth > prologue->depth + RED_ZONE)
        return false;

    for (int number = 0; number < REGISTERS; number++)
        if (prologue->saves[number].depth > depth - size &&
            prologue->saves[number].depth - prologue->saves[number].size < depth)
            prologue->saves[number].size = 0;
    if (value.size > prologue->saves[value.origin].size) {
        prologue->saves[value.origin].depth = (int32_t)depth;
        prologue->saves[value.origin].size = value.size;
    }
    return true;
}

static bool step_on_memory(struct prologue *prologue, const struct instruction *instruction,
                           struct effect *effect)
{
    uint8_t size = operand_size(instruction, effect);
    int64_t base = instruction->base == RSP ? prologue->depth : prologue->frame_at;
    bool is_frame_based =
        (instruction->base == RSP || (instruction->base == RBP && prologue->frame_at)) &&
        instruction->index == NONE && !instruction->has_other_prefix;

    if (instruction->base != NONE)
        effect->reads_whole |= (register_set)(1 << instruction->base);
    if (instruction->index != NONE)
        effect->reads_whole |= (register_set)(1 << instruction->index);
    apply(prologue, effect);

    return effect->operand == READ ||
           (effect->operand == WRITTEN && is_frame_based &&
            store(prologue, base - instruction->displacement, size,
                  value_in(prologue, instruction->reg, effect->is_move ? size : 0)));
}

static void step_on_registers(struct prologue *prologue, const struct instruction *instruction,
                              struct effect *effect)
{
    int from = effect->reg == READ ? instruction->reg : instruction->base;
    int to = effect->reg == READ ? instruction->base : instruction->reg;
    struct entry_value value = value_in(prologue, from, operand_size(instruction, effect));

    use_register(effect, instruction, instruction->base, effect->operand, effect->is_operand_a_byte,
                 effect->is_operand_narrow);
    apply(prologue, effect);
    if (effect->is_move)
        prologue->copies[to] = value;
    if (effect->is_move && from == RSP && to == RBP && operand_size(instruction, effect) == 8)
        prologue->frame_at = prologue->depth;
}

static bool step_with_operands(struct prologue *prologue, const struct instruction *instruction)
{
    struct effect effect =
        instruction->map == MAP_PLAIN ? plain_effect(instruction) : escaped_effect(instruction);

    if (!effect.is_known)
        return false;
    use_register(&effect, instruction, instruction->reg, effect.reg, effect.is_reg_a_byte, false);
    if (instruction->is_memory)
        return step_on_memory(prologue, instruction, &effect) && can_undo(prologue);

    if (instruction->modrm_at)
        step_on_registers(prologue, instruction, &effect);
    else
        apply(prologue, &effect);
    return can_undo(prologue);
}

static bool push(struct prologue *prologue, int number)
{
    apply(prologue, &(struct effect){.reads_whole = (register_set)(1 << number)});
    prologue->depth += 8;
    return store(prologue, prologue->depth, 8, value_in(prologue, number, 8)) && can_undo(prologue);
}

// By how much it lowers the stack pointer, if it adds or subtracts a constant; otherwise 0.
static int64_t stack_growth(const struct instruction *instruction)
{
    enum { ADD = 0, SUB = 5 };

    if (instruction->map != MAP_PLAIN || (instruction->opcode & ~2) != 0x81 ||
        !instruction->is_wide || instruction->is_memory || instruction->base != RSP)
        return 0;
    if (instruction->reg == SUB)
        return instruction->immediate;
    return instruction->reg == ADD ? -instruction->immediate : 0;
}

bool prologue_step(struct prologue *prologue, const struct instruction *instruction)
{
    int64_t growth = stack_growth(instruction);

    if (instruction->is_vector || instruction->map > MAP_0F)
        return false;
    if (instruction_is_padding(instruction))
        return instruction->opcode != 0xcc;
    if (instruction->map == MAP_PLAIN && instruction->opcode >> 3 == 0x50 >> 3)
        return !instruction->is_16_bit && push(prologue, instruction->opcode_register);
    if (growth <= 0 || growth > DEEPEST)
        return step_with_operands(prologue, instruction);
    prologue->depth += (int32_t)growth;
    return true;
}

// An instruction with the operands `offset(%rsp), %number`.
static size_t write_from_stack(uint8_t *code, uint8_t opcode, int number, bool is_wide,
                               int32_t offset)
{
    bool is_short = offset == (int8_t)offset;

    code[0] = (uint8_t)(0x40 | is_wide << 3 | number / 8 << 2);
    code[1] = opcode;
    code[2] = (uint8_t)((is_short ? 0x44 : 0x84) | (number % 8) << 3);
    code[3] = 0x24;
    memcpy(code + 4, &offset, is_short ? 1 : 4);
    return is_short ? 5 : 8;
}

// An exchange loses no copy that another register is waiting for.
static size_t write_exchange(struct prologue *prologue, uint8_t *code, int first, int second)
{
    struct entry_value value = prologue->copies[first];

    prologue->copies[first] = prologue->copies[second];
    prologue->copies[second] = value;
    code[0] = (uint8_t)(0x48 | first / 8 << 2 | second / 8);
    code[1] = 0x87;
    code[2] = (uint8_t)(0xc0 | first % 8 << 3 | second % 8);
    return 3;
}

size_t prologue_write_undo(const struct prologue *prologue, uint8_t *code)
{
    enum { MOV = 0x8b, LEA = 0x8d };
    struct prologue now = *prologue;
    size_t size = 0;

    for (int number = 0; number < REGISTERS; number++)
        if (needs_copy(&now, number))
            size += write_exchange(&now, code + size, number, find_copy(&now, number));
    for (int number = 0; number < REGISTERS; number++)
        if (size_to_restore(&now, number) && !needs_copy(&now, number))
            size += write_from_stack(code + size, MOV, number, now.saves[number].size == 8,
                                     now.depth - now.saves[number].depth);
    if (now.depth)
        size += write_from_stack(code + size, LEA, RSP, true, now.depth);
    return size;
}
