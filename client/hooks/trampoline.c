#include "client/hooks/trampoline.h"

#include <string.h>

#include "client/loader/code.h"

enum { MOST_BYTES = MOST_UNDO_BYTES + MOST_COPY_BYTES + 80, COPY_ALIGNMENT = 16 };

struct draft {
    uintptr_t address;
    size_t size;
    uint8_t bytes[MOST_BYTES];
};

static void add(struct draft *draft, const void *bytes, size_t size)
{
    memcpy(draft->bytes + draft->size, bytes, size);
    draft->size += size;
}

static void add_jump(struct draft *draft, uintptr_t target)
{
    if (detour_write_jump(JUMP, draft->address + draft->size, target, draft->bytes + draft->size)) {
        draft->size += JUMP_SIZE;
        return;
    }
    add(draft, "\xff\x25\0\0\0\0", 6); // jmp *0(%rip)
    add(draft, &target, sizeof target);
}

static bool write_draft(struct draft *draft, struct trampoline *trampoline,
                        const struct function_code *function, const struct detour *detour)
{
    uint8_t jump[JUMP_SIZE];

    draft->size = 0;
    add(draft, &trampoline->pushed, sizeof trampoline->pushed);
    trampoline->target = draft->address + draft->size;
    size_t undo_size = prologue_write_undo(&detour->undone, draft->bytes + draft->size);
    draft->size += undo_size;
    if (trampoline->pushed) {
        add(draft, "\xff\x35", 2); // push distance(%rip)
        add(draft, &(int32_t){-(int32_t)(draft->size + sizeof(int32_t))}, sizeof(int32_t));
    }
    add_jump(draft, trampoline->hook);

    if (!undo_size && !trampoline->pushed &&
        detour_write_jump(JUMP, function->address, trampoline->hook, jump) &&
        detour_write_jump(JUMP, function->address + function->readable, trampoline->hook, jump))
        trampoline->target = trampoline->hook;

    while (draft->size % COPY_ALIGNMENT)
        add(draft, "\xcc", 1);
    trampoline->original = draft->address + draft->size;
    size_t copy_size =
        detour_write_copy(function, detour, trampoline->original, draft->bytes + draft->size);
    draft->size += copy_size;

    if (trampoline->guard) {
        uintptr_t copy = trampoline->original;
        trampoline->original = draft->address + draft->size;
        add(draft, "\x49\xb9", 2); // mov $copy, %r9
        add(draft, &copy, sizeof copy);
        add_jump(draft, trampoline->guard);
    }
    return copy_size > 0;
}

bool trampoline_make(struct trampoline *trampoline, const struct loaded_module *module,
                     const struct function_code *function, const struct detour *detour)
{
    enum { TWO_FAR_JUMPS = 48 };
    struct draft draft = {.address = function->address};

    // The first draft is for its size, which differs little from one address to another.
    if (!write_draft(&draft, trampoline, function, detour))
        return false;
    draft.address = code_reserve(module, draft.size + TWO_FAR_JUMPS);
    return draft.address && write_draft(&draft, trampoline, function, detour) &&
           code_write(draft.address, draft.bytes, draft.size);
}
