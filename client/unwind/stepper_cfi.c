#include "client/cfi/cfi.h"
#include "client/unwind/stepper.h"

static struct cfi_frame frame;

static bool read_memory(void *context, uintptr_t address, uintptr_t *value)
{
    struct unwind_target *target = context;
    return target->read_memory(target, address, value);
}

bool stepper_start(void)
{
    return true;
}

bool stepper_begin(struct unwind_target *target)
{
    frame = (struct cfi_frame){.is_at_exact = true, read_memory, target};
    for (int number = 0; number < CFI_REGISTERS; number++)
        frame.known |= (uint32_t)target->read_register(target, number, &frame.registers[number])
                       << number;
    return true;
}

int stepper_step(struct unwind_target *target)
{
    enum cfi_outcome outcome = cfi_step(&frame);

    target->has_unwind_data = outcome != CFI_NO_DATA;
    if (outcome == CFI_STEPPED || outcome == CFI_OUTERMOST)
        return outcome == CFI_STEPPED;
    return -1;
}

uintptr_t stepper_register(int number)
{
    uintptr_t value;
    return cfi_read_register(&frame, (uint64_t)number, &value) ? value : 0;
}

bool stepper_left_signal_frame(void)
{
    return frame.is_at_exact;
}
