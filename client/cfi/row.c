#include "client/cfi/row.h"

// The first three have an operand in their low six bits.
enum instruction {
    ADVANCE = 0x40,
    OFFSET = 0x80,
    RESTORE = 0xc0,
    NOP = 0,
    SET_LOCATION,
    ADVANCE_1,
    ADVANCE_2,
    ADVANCE_4,
    OFFSET_EXTENDED,
    RESTORE_EXTENDED,
    UNDEFINED,
    SAME_VALUE,
    REGISTER,
    REMEMBER_STATE,
    RESTORE_STATE,
    DEFINE_CFA,
    DEFINE_CFA_REGISTER,
    DEFINE_CFA_OFFSET,
    DEFINE_CFA_EXPRESSION,
    EXPRESSION,
    OFFSET_SIGNED,
    DEFINE_CFA_SIGNED,
    DEFINE_CFA_OFFSET_SIGNED,
    VALUE_OFFSET,
    VALUE_OFFSET_SIGNED,
    VALUE_EXPRESSION,
    GNU_ARGUMENTS_SIZE = 0x2e,
    GNU_NEGATIVE_OFFSET,
};

enum { KIND_BITS = 0xc0, MOST_REMEMBERED = 8 };

// An expression for the CFA leaves its register and offset as they were, since code that is written
// by hand goes back to them.
struct state {
    struct cfi_row row;
    struct place plain_cfa;
};

struct machine {
    const struct cfi_entry *entry;
    struct reader reader;
    uintptr_t location;
    struct cfi_row initial;
    struct state state, remembered[MOST_REMEMBERED];
    size_t depth;
};

// Vector registers and the like are of no use to a walk.
static void set_place(struct machine *machine, uint64_t number, struct place place)
{
    if (number < CFI_REGISTERS)
        machine->state.row.registers[number] = place;
}

static uint64_t read_offset(struct machine *machine, bool is_signed)
{
    uint64_t factored =
        is_signed ? (uint64_t)reader_sleb(&machine->reader) : reader_uleb(&machine->reader);
    return factored * (uint64_t)machine->entry->data_factor;
}

static uint8_t read_register(struct machine *machine)
{
    uint64_t number = reader_uleb(&machine->reader);
    return number < CFI_REGISTERS ? (uint8_t)number : CFI_REGISTERS;
}

static struct place read_expression(struct machine *machine, enum place_kind kind)
{
    uint64_t size = reader_uleb(&machine->reader);

    machine->reader.has_failed |= size > UINT16_MAX;
    return (struct place){kind, 0, (uint16_t)size, reader_take(&machine->reader, size).at};
}

// For an instruction whose first operand is the register that it is about.
static struct place read_place(struct machine *machine, enum instruction instruction,
                               uint64_t number)
{
    switch (instruction) {
    case OFFSET_EXTENDED:
    case OFFSET_SIGNED:
        return (struct place){PLACE_AT_OFFSET,
                              .value = read_offset(machine, instruction == OFFSET_SIGNED)};
    case GNU_NEGATIVE_OFFSET:
        return (struct place){PLACE_AT_OFFSET, .value = -read_offset(machine, false)};
    case VALUE_OFFSET:
    case VALUE_OFFSET_SIGNED:
        return (struct place){PLACE_OFFSET,
                              .value = read_offset(machine, instruction != VALUE_OFFSET)};
    case RESTORE_EXTENDED:
        return machine->initial.registers[number < CFI_REGISTERS ? number : 0];
    case UNDEFINED:
        return (struct place){PLACE_UNDEFINED};
    case SAME_VALUE:
        return (struct place){PLACE_SAME};
    case REGISTER:
        return (struct place){PLACE_REGISTER, read_register(machine)};
    case EXPRESSION:
        return read_expression(machine, PLACE_AT_EXPRESSION);
    case VALUE_EXPRESSION:
        return read_expression(machine, PLACE_EXPRESSION);
    default:
        machine->reader.has_failed = true;
        return (struct place){0};
    }
}

// Returns false for an instruction of another kind.
static bool define_cfa(struct machine *machine, enum instruction instruction)
{
    struct place *plain = &machine->state.plain_cfa;

    if (instruction == DEFINE_CFA_EXPRESSION) {
        machine->state.row.cfa = read_expression(machine, PLACE_EXPRESSION);
        return true;
    }

    bool has_register = instruction == DEFINE_CFA || instruction == DEFINE_CFA_SIGNED ||
                        instruction == DEFINE_CFA_REGISTER;
    if (has_register)
        plain->number = read_register(machine);
    if (instruction == DEFINE_CFA || instruction == DEFINE_CFA_OFFSET)
        plain->value = reader_uleb(&machine->reader);
    else if (instruction == DEFINE_CFA_SIGNED || instruction == DEFINE_CFA_OFFSET_SIGNED)
        plain->value = read_offset(machine, true);
    else if (!has_register)
        return false;

    if (has_register || machine->state.row.cfa.kind == PLACE_REGISTER)
        machine->state.row.cfa = *plain;
    return true;
}

static void keep_state(struct machine *machine, bool remembers)
{
    machine->reader.has_failed |= machine->depth == (remembers ? MOST_REMEMBERED : 0);
    if (machine->reader.has_failed)
        return;
    if (remembers)
        machine->remembered[machine->depth++] = machine->state;
    else
        machine->state = machine->remembered[--machine->depth];
}

static void execute(struct machine *machine, unsigned byte)
{
    struct reader *reader = &machine->reader;
    enum instruction instruction = byte & KIND_BITS ? byte & KIND_BITS : byte;
    uint64_t operand = byte & ~(unsigned)KIND_BITS;

    if (instruction == ADVANCE) {
        machine->location += operand * machine->entry->code_factor;
    } else if (instruction == OFFSET || instruction == RESTORE) {
        set_place(machine, operand,
                  read_place(machine, instruction == OFFSET ? OFFSET_EXTENDED : RESTORE_EXTENDED,
                             operand));
    } else if (instruction >= ADVANCE_1 && instruction <= ADVANCE_4) {
        machine->location += reader_unsigned(reader, (size_t)1 << (instruction - ADVANCE_1)) *
                             machine->entry->code_factor;
    } else if (instruction == SET_LOCATION) {
        machine->location = reader_pointer(reader, machine->entry->pointer_encoding);
    } else if (instruction == REMEMBER_STATE || instruction == RESTORE_STATE) {
        keep_state(machine, instruction == REMEMBER_STATE);
    } else if (instruction == GNU_ARGUMENTS_SIZE) {
        reader_uleb(reader);
    } else if (instruction != NOP && !define_cfa(machine, instruction)) {
        operand = reader_uleb(reader);
        set_place(machine, operand, read_place(machine, instruction, operand));
    }
}

static bool run(struct machine *machine, struct reader instructions, uintptr_t address)
{
    machine->reader = instructions;
    while (reader_has_more(&machine->reader) && machine->location <= address)
        execute(machine, (unsigned)reader_unsigned(&machine->reader, 1));
    return !machine->reader.has_failed;
}

bool cfi_find_row(const struct cfi_entry *entry, uintptr_t address, struct cfi_row *row)
{
    struct machine machine;

    machine.entry = entry;
    machine.location = entry->start;
    machine.depth = 0;
    machine.initial = (struct cfi_row){{PLACE_UNDEFINED}};
    machine.state = (struct state){machine.initial, {PLACE_REGISTER, CFI_REGISTERS}};
    if (!run(&machine, entry->common_instructions, address))
        return false;
    machine.initial = machine.state.row;
    if (!run(&machine, entry->instructions, address))
        return false;
    *row = machine.state.row;
    return true;
}
