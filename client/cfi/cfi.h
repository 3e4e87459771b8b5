// Steps from a frame to its caller's by DWARF's call frame information, as x86-64 has it in
// .eh_frame. It takes no lock and allocates nothing, and needs about 4 KiB of stack.
//
//     cfi.c -> entry.c finds a function's entry -> row.c runs it up to an address
//           -> expression.c works out the registers that no offset describes
#pragma once

#include <stdbool.h>
#include <stdint.h>

// DWARF's numbers.
enum { CFI_BP = 6, CFI_SP = 7, CFI_IP = 16, CFI_REGISTERS };

struct cfi_frame {
    uintptr_t registers[CFI_REGISTERS];
    uint32_t known;   // a bit for each
    bool is_at_exact; // its instruction pointer is no return address

    // For all but the module's own unwind data. False if the address cannot be read.
    bool (*read_memory)(void *context, uintptr_t address, uintptr_t *value);
    void *context;
};

// Whatever the outcome but the first, the frame is unchanged.
enum cfi_outcome { CFI_STEPPED, CFI_OUTERMOST, CFI_NO_DATA, CFI_FAILED };

// After leaving a signal's trampoline, the frame is at an exact instruction.
enum cfi_outcome cfi_step(struct cfi_frame *frame);

static inline bool cfi_read_register(const struct cfi_frame *frame, uint64_t number,
                                     uintptr_t *value)
{
    if (number >= CFI_REGISTERS || !(frame->known >> number & 1))
        return false;
    *value = frame->registers[number];
    return true;
}
