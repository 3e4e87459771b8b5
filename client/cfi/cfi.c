#include "client/cfi/cfi.h"

#include "client/cfi/expression.h"
#include "client/cfi/row.h"

struct step {
    const struct cfi_frame *frame;
    const struct cfi_entry *entry;
    const uintptr_t *cfa; // NULL while that is being found
};

// `own` is the number of the register that is wanted.
static bool find_value(const struct step *step, struct place place, unsigned own, uintptr_t *value)
{
    const struct cfi_frame *frame = step->frame;
    struct reader expression =
        reader_over(&step->entry->instructions, place.value, place.value + place.size);

    if (place.kind == PLACE_SAME || place.kind == PLACE_REGISTER) {
        if (!cfi_read_register(frame, place.kind == PLACE_SAME ? own : place.number, value))
            return false;
        *value += place.value;
    } else if (place.kind == PLACE_EXPRESSION || place.kind == PLACE_AT_EXPRESSION) {
        if (!cfi_evaluate(expression, frame, step->cfa, value))
            return false;
    } else if (place.kind != PLACE_UNDEFINED && step->cfa) {
        *value = *step->cfa + place.value;
    } else {
        return false;
    }
    return (place.kind != PLACE_AT_OFFSET && place.kind != PLACE_AT_EXPRESSION) ||
           frame->read_memory(frame->context, *value, value);
}

// A register that cannot be found matters only if a later step needs it.
static struct cfi_frame find_caller(struct step step, const struct cfi_row *row)
{
    struct cfi_frame caller = *step.frame;
    uintptr_t cfa;

    caller.known = 0;
    if (!find_value(&step, row->cfa, CFI_REGISTERS, &cfa))
        return caller;
    step.cfa = &cfa;
    for (unsigned number = 0; number < CFI_REGISTERS; number++) {
        struct place place = row->registers[number];
        if (number == CFI_SP && place.kind == PLACE_SAME)
            place.kind = PLACE_OFFSET;
        caller.known |= (uint32_t)find_value(&step, place, number, &caller.registers[number])
                        << number;
    }
    return caller;
}

enum cfi_outcome cfi_step(struct cfi_frame *frame)
{
    uintptr_t address = frame->registers[CFI_IP] - !frame->is_at_exact;
    struct loaded_module module;
    struct cfi_entry entry;
    struct cfi_row row;

    if (!module_find((const void *)address, &module) || !cfi_find_entry(&module, address, &entry))
        return CFI_NO_DATA;
    if (entry.return_register >= CFI_REGISTERS || !cfi_find_row(&entry, address, &row))
        return CFI_FAILED;
    if (row.registers[entry.return_register].kind == PLACE_UNDEFINED)
        return CFI_OUTERMOST;

    // With no rule for its return address, a frame would be its own caller.
    struct cfi_frame caller = find_caller((struct step){frame, &entry}, &row);
    uintptr_t ip;
    if (!cfi_read_register(&caller, entry.return_register, &ip) || !(caller.known >> CFI_SP & 1) ||
        (entry.return_register == CFI_IP && row.registers[CFI_IP].kind == PLACE_SAME))
        return CFI_FAILED;
    if (ip == frame->registers[CFI_IP] && caller.registers[CFI_SP] == frame->registers[CFI_SP])
        return CFI_FAILED;

    // A signal at address 0 comes from a call through a null pointer, which has callers.
    if (ip == 0 && !entry.is_signal_frame)
        return CFI_OUTERMOST;

    caller.registers[CFI_IP] = ip;
    caller.known |= 1U << CFI_IP;
    caller.is_at_exact = entry.is_signal_frame;
    *frame = caller;
    return CFI_STEPPED;
}
