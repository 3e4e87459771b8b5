#include "client/cfi/expression.h"

enum operation {
    ADDRESS = 0x03,
    LOAD = 0x06,
    FIRST_CONSTANT = 0x08, // unsigned and signed, of 1, 2, 4 and 8 bytes
    LAST_CONSTANT = 0x0f,
    CONSTANT_ULEB,
    CONSTANT_SLEB,
    DUPLICATE,
    DROP,
    OVER,
    PICK,
    SWAP,
    AND = 0x1a,
    MINUS = 0x1c,
    MULTIPLY = 0x1e,
    NEGATE,
    NOT,
    OR,
    PLUS,
    PLUS_CONSTANT,
    SHIFT_LEFT,
    SHIFT_RIGHT,
    SHIFT_RIGHT_SIGNED,
    XOR,
    BRANCH,
    EQUAL,
    AT_LEAST,
    GREATER,
    AT_MOST,
    LESS,
    UNEQUAL,
    SKIP,
    FIRST_LITERAL,
    LAST_LITERAL = 0x4f,
    FIRST_REGISTER_PLUS = 0x70,
    LAST_REGISTER_PLUS = 0x8f,
    ANY_REGISTER_PLUS = 0x92,
    NOP = 0x96,
};

enum { MOST_VALUES = 16, MOST_STEPS = 256, WORD_BITS = 64 };

// Any fault fails its reader.
struct machine {
    struct reader reader;
    uintptr_t start;
    const struct cfi_frame *frame;
    uintptr_t values[MOST_VALUES];
    size_t count;
};

static void require(struct machine *machine, bool condition)
{
    machine->reader.has_failed |= !condition;
}

static void push(struct machine *machine, uintptr_t value)
{
    require(machine, machine->count < MOST_VALUES);
    if (machine->count < MOST_VALUES)
        machine->values[machine->count++] = value;
}

static uintptr_t peek(struct machine *machine, size_t depth)
{
    require(machine, depth < machine->count);
    return depth < machine->count ? machine->values[machine->count - 1 - depth] : 0;
}

static uintptr_t pop(struct machine *machine)
{
    uintptr_t value = peek(machine, 0);

    machine->count -= machine->count > 0;
    return value;
}

static uintptr_t combine(struct machine *machine, enum operation operation)
{
    uintptr_t right = pop(machine);
    uintptr_t left = pop(machine);

    switch (operation) {
    case AND:
        return left & right;
    case OR:
        return left | right;
    case XOR:
        return left ^ right;
    case PLUS:
        return left + right;
    case MINUS:
        return left - right;
    case MULTIPLY:
        return left * right;
    case SHIFT_LEFT:
        return right < WORD_BITS ? left << right : 0;
    case SHIFT_RIGHT:
        return right < WORD_BITS ? left >> right : 0;
    case SHIFT_RIGHT_SIGNED:
        return (uintptr_t)((intptr_t)left >> (right < WORD_BITS ? right : WORD_BITS - 1));
    case EQUAL:
    case UNEQUAL:
        return (left == right) == (operation == EQUAL);
    case LESS:
    case AT_LEAST:
        return ((intptr_t)left < (intptr_t)right) == (operation == LESS);
    case GREATER:
    case AT_MOST:
        return ((intptr_t)left > (intptr_t)right) == (operation == GREATER);
    case SWAP:
        push(machine, right);
        return left;
    default:
        require(machine, false);
        return 0;
    }
}

static uintptr_t add_to_register(struct machine *machine, uint64_t number)
{
    uintptr_t value = 0;

    require(machine, cfi_read_register(machine->frame, number, &value));
    return value + (uint64_t)reader_sleb(&machine->reader);
}

static uintptr_t load(struct machine *machine, uintptr_t address)
{
    const struct cfi_frame *frame = machine->frame;
    uintptr_t value = 0;

    require(machine,
            !machine->reader.has_failed && frame->read_memory(frame->context, address, &value));
    return value;
}

// For the operations that leave a new value.
static uintptr_t compute(struct machine *machine, enum operation operation)
{
    struct reader *reader = &machine->reader;

    if (operation >= FIRST_LITERAL && operation <= LAST_LITERAL)
        return operation - FIRST_LITERAL;
    if (operation >= FIRST_REGISTER_PLUS && operation <= LAST_REGISTER_PLUS)
        return add_to_register(machine, operation - FIRST_REGISTER_PLUS);
    if (operation >= FIRST_CONSTANT && operation <= LAST_CONSTANT) {
        size_t size = (size_t)1 << (operation - FIRST_CONSTANT) / 2;
        return operation % 2 ? (uint64_t)reader_signed(reader, size)
                             : reader_unsigned(reader, size);
    }

    switch (operation) {
    case ADDRESS:
        return reader_unsigned(reader, sizeof(uintptr_t));
    case CONSTANT_ULEB:
        return reader_uleb(reader);
    case CONSTANT_SLEB:
        return (uint64_t)reader_sleb(reader);
    case ANY_REGISTER_PLUS:
        return add_to_register(machine, reader_uleb(reader));
    case LOAD:
        return load(machine, pop(machine));
    case DUPLICATE:
    case OVER:
        return peek(machine, operation == OVER);
    case PICK:
        return peek(machine, reader_unsigned(reader, 1));
    case NEGATE:
        return -pop(machine);
    case NOT:
        return ~pop(machine);
    case PLUS_CONSTANT:
        return pop(machine) + reader_uleb(reader);
    default:
        return combine(machine, operation);
    }
}

static void jump_if(struct machine *machine, bool condition)
{
    uint64_t distance = (uint64_t)reader_signed(&machine->reader, sizeof(int16_t));

    if (condition)
        machine->reader.at += distance;
    require(machine,
            machine->reader.at >= machine->start && machine->reader.at <= machine->reader.end);
}

bool cfi_evaluate(struct reader expression, const struct cfi_frame *frame, const uintptr_t *first,
                  uintptr_t *result)
{
    struct machine machine = {expression, expression.at, frame};

    if (first)
        push(&machine, *first);
    for (int steps = 0; reader_has_more(&machine.reader); steps++) {
        enum operation operation = reader_unsigned(&machine.reader, 1);
        require(&machine, steps < MOST_STEPS);
        if (operation == SKIP || operation == BRANCH)
            jump_if(&machine, operation == SKIP || pop(&machine));
        else if (operation == DROP)
            pop(&machine);
        else if (operation != NOP)
            push(&machine, compute(&machine, operation));
    }
    *result = pop(&machine);
    return !machine.reader.has_failed;
}
