#include "common/hook.h"

#include "common/text.h"

int hook_list_heap(struct hook_list *list, const char *name)
{
    for (uint32_t i = 0; i < list->heap_count; i++)
        if (text_equals(list->heaps[i], name))
            return (int)i;
    if (list->heap_count == MOST_HOOKED_HEAPS)
        return -1;
    text_add(&TEXT_IN(list->heaps[list->heap_count]), name);
    return (int)list->heap_count++;
}

const char *hook_heap_name(const struct hook_list *list, unsigned heap)
{
    return heap < MOST_HOOKED_HEAPS ? list->heaps[heap] : "libc.malloc";
}

bool hook_list_can_free(const struct hook_list *list, unsigned heap)
{
    unsigned shapes = 0;

    for (uint32_t i = 0; i < list->count; i++)
        if (list->specs[i].heap == heap)
            shapes |= 1U << list->specs[i].signature.shape;
    return hook_shapes_can_free(shapes);
}

const struct hook_spec *hook_list_find(const struct hook_list *list, uint64_t address)
{
    for (uint32_t i = 0; i < list->count; i++)
        if (list->specs[i].address == address)
            return &list->specs[i];
    return NULL;
}

uint32_t hook_checksum(const uint8_t *bytes, size_t size)
{
    uint32_t hash = 0x811c9dc5;

    for (size_t i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * 0x01000193;
    return hash ? hash : 1;
}

static register_set argument_register(unsigned number)
{
    static const uint8_t registers[] = {RDI, RSI, RDX, RCX, R8, R9};
    return number >= 1 && number <= sizeof registers ? (register_set)(1 << registers[number - 1])
                                                     : 0;
}

struct function_code hook_function(const struct hook_spec *spec, const uint8_t *bytes,
                                   size_t readable, code_reader *read_elsewhere,
                                   const void *context)
{
    struct hook_signature signature = spec->signature;

    return (struct function_code){spec->address,
                                  bytes,
                                  spec->size,
                                  readable,
                                  argument_register(signature.size) |
                                      argument_register(signature.count) |
                                      argument_register(signature.block),
                                  read_elsewhere,
                                  context};
}

bool hook_is_covered(const struct hook_list *list, const struct hook_spec *spec,
                     const struct function_code *function)
{
    const struct hook_spec *target = hook_list_find(list, detour_follow_jump(function));
    return target && target != spec && target->heap == spec->heap;
}
