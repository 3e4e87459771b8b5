#include "daemon/attach/functions/prototype.h"

#include <dwarf.h>
#include <string.h>

#include "daemon/base/memory.h"

enum {
    WORD = 8,
    INTEGER_REGISTERS = 6,
    VECTOR_REGISTERS = 8,
    MOST_ORIGINS = 8,
    MOST_CHILDREN = 4096
};

// What the parameters so far have taken.
struct convention {
    uint64_t integers, vectors, stack_words;
};

static void place_parameter(struct convention *used, struct parameter *parameter)
{
    uint64_t words = (parameter->type.size + WORD - 1) / WORD;

    if (parameter->type.kind == VALUE_FLOATING) {
        used->stack_words += used->vectors++ >= VECTOR_REGISTERS;
    } else if (parameter->type.kind == VALUE_IN_MEMORY) {
        used->stack_words += words;
    } else if (words > 0) {
        bool fits = used->integers + words <= INTEGER_REGISTERS;
        parameter->words = (unsigned)words;
        parameter->place =
            1 + (unsigned)(fits ? used->integers : INTEGER_REGISTERS + used->stack_words);
        *(fits ? &used->integers : &used->stack_words) += words;
    }
    for (unsigned i = 0; i < parameter->words; i++)
        parameter->actual[i] = parameter->place + i;
}

// The function as it was written, which has every parameter in order.
static Dwarf_Die find_origin(struct unit_set *units, Dwarf_Die die)
{
    for (int i = 0; i < MOST_ORIGINS && unit_set_follow(units, &die, DW_AT_abstract_origin, &die);)
        i++;
    return die;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

// Writes the DIE of each parameter to `dies`.
static void read_parameters(struct unit_set *units, Dwarf_Die *origin, struct prototype *prototype,
                            Dwarf_Die *dies)
{
    enum value_kind result = prototype->result.kind;
    struct convention used = {.integers =
                                  result == VALUE_IN_MEMORY || result == VALUE_BY_REFERENCE};
    Dwarf_Die die;

    prototype->is_incomplete = result == VALUE_UNKNOWN; // its address may be passed first
    for (int end = dwarf_child(origin, &die), i = 0;
         !end && !prototype->is_incomplete && i < MOST_CHILDREN;
         end = dwarf_siblingof(&die, &die), i++) {
        int tag = dwarf_tag(&die);
        prototype->is_incomplete =
            tag == DW_TAG_unspecified_parameters || tag == DW_TAG_GNU_formal_parameter_pack;
        if (tag != DW_TAG_formal_parameter)
            continue;

        struct parameter parameter = {text_of(&die, DW_AT_name), value_type_read(units, &die),
                                      dwarf_hasattr(&die, DW_AT_artificial)};
        prototype->is_incomplete = parameter.type.kind == VALUE_UNKNOWN ||
                                   parameter.type.kind == VALUE_VOID ||
                                   prototype->count == MOST_PARAMETERS;
        if (prototype->is_incomplete)
            break;
        place_parameter(&used, &parameter);
        prototype->stack_words = used.stack_words;
        if (parameter.words && parameter.place + parameter.words - 1 > prototype->place_count)
            prototype->place_count = parameter.place + parameter.words - 1;
        dies[prototype->count] = die;
        prototype->parameters[prototype->count++] = parameter;
    }
}

static unsigned register_place(unsigned operation)
{
    static const unsigned registers[] = {DW_OP_reg5, DW_OP_reg4, DW_OP_reg1,
                                         DW_OP_reg2, DW_OP_reg8, DW_OP_reg9};

    for (unsigned i = 0; i < COUNT_OF(registers); i++)
        if (registers[i] == operation)
            return i + 1;
    return 0;
}

// Writes the registers that hold a parameter at `address`. Returns whether it became a constant.
static bool read_registers(Dwarf_Die *die, uint64_t address, unsigned *places)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
    uint64_t offset = 0;
    bool is_constant = dwarf_hasattr(die, DW_AT_const_value);

    if (!dwarf_attr(die, DW_AT_location, &attribute) ||
        dwarf_getlocation_addr(&attribute, address, &operations, &count, 1) != 1)
        return is_constant;
    for (size_t i = 0; i < count; i++) {
        unsigned place = register_place(operations[i].atom);
        if (place && offset % WORD == 0 && offset / WORD < MOST_PARAMETER_WORDS)
            places[offset / WORD] = place;
        offset += operations[i].atom == DW_OP_piece ? operations[i].number : 0;
        is_constant |= operations[i].atom == DW_OP_stack_value;
    }
    return is_constant;
}

// LLVM drops the arguments of a private function that are unused or always the same, and moves the
// others up. Unlike gcc, it keeps the function's name.
static void follow_moves(struct unit_set *units, Dwarf_Die *function, uint64_t address,
                         const Dwarf_Die *origins, struct prototype *prototype)
{
    unsigned places[MOST_PARAMETERS][MOST_PARAMETER_WORDS] = {0};
    bool has_moved = false;
    Dwarf_Die die;

    unit_set_load_locations(units);
    for (int end = dwarf_child(function, &die), child = 0; !end && child < MOST_CHILDREN;
         end = dwarf_siblingof(&die, &die), child++) {
        const void *origin = find_origin(units, die).addr;
        for (unsigned i = 0; i < prototype->count; i++)
            if (origins[i].addr == origin)
                has_moved |= read_registers(&die, address, places[i]);
    }

    for (unsigned i = 0; i < prototype->count; i++)
        for (unsigned word = 0; word < MOST_PARAMETER_WORDS; word++)
            has_moved |=
                places[i][word] && places[i][word] != prototype->parameters[i].actual[word];
    for (unsigned i = 0; has_moved && i < prototype->count; i++)
        memcpy(prototype->parameters[i].actual, places[i], sizeof places[i]);
}

struct unit *prototype_find(struct unit_set *units, uint64_t address, Dwarf_Die *function)
{
    struct unit *unit = units ? unit_set_find(units, address) : NULL;
    return unit && unit_index_calls(&unit->index, address, function, 1) ? unit : NULL;
}

bool prototype_read(struct unit_set *units, uint64_t address, bool is_local,
                    struct prototype *prototype)
{
    Dwarf_Die function, parameters[MOST_PARAMETERS] = {0};
    struct unit *unit = prototype_find(units, address, &function);
    if (!unit)
        return false;

    Dwarf_Die origin = find_origin(units, function);
    *prototype = (struct prototype){value_type_read(units, &origin)};
    read_parameters(units, &origin, prototype, parameters);

    // With -g1, every function seems to take and return nothing.
    if (prototype->count == 0 && !prototype->is_incomplete && prototype->result.kind == VALUE_VOID)
        return false;

    const char *producer = text_of(unit->split ? &unit->split->root : &unit->root, DW_AT_producer);
    if (is_local && producer && strstr(producer, "clang")) {
        prototype->is_doubtful = unit->split;
        if (!unit->split)
            follow_moves(units, &function, address, parameters, prototype);
    }
    return true;
}
