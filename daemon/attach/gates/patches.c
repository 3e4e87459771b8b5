#include "daemon/attach/gates/patches.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/base/memory.h"

enum { LARGEST_FUNCTION = 1 << 22 };

void patches_add_hooks(patch_list *patches, const struct image *image, uint64_t words)
{
    uint64_t count = 0;

    if (image_read(image, words, &count, sizeof count) && count > 0 && count <= MOST_HOOK_WORDS)
        image_read(image, words + offsetof(struct hook_words, items), array_extend(patches, count),
                   count * sizeof *patches->items);
}

// The end of the code that goes on from an address, or 0 if that is in none.
static uint64_t end_of_code(const struct image *image, uint64_t address, uint64_t enough)
{
    uint64_t end = 0;

    for (const struct mapping *mapping;
         end < enough && (mapping = maps_find(&image->mappings, end ? end : address)) &&
         mapping->protection == (PROT_READ | PROT_EXEC) && !mapping->is_shared;)
        end = mapping->end;
    return end < enough ? end : enough;
}

static bool read_elsewhere(const void *image, uint64_t address, uint8_t *bytes, size_t size)
{
    return end_of_code(image, address, address + size) && image_read(image, address, bytes, size);
}

struct function_code patches_read_function(const patch_list *patches, const struct image *image,
                                           const struct hook_spec *spec)
{
    uint64_t end = end_of_code(image, spec->address, spec->address + spec->size + DETOUR_MARGIN);
    size_t size = end - spec->address;
    uint64_t word;

    if (spec->size > LARGEST_FUNCTION || end < spec->address + spec->size ||
        !image_module_at(image, spec->address))
        return (struct function_code){0};
    uint8_t *bytes = memory_zeroed(size + sizeof word, 1);
    image_read(image, spec->address, bytes, size);

    for (size_t i = patches->count; i-- > 0;) {
        const struct code_word *change = &patches->items[i].change;
        if (change->address - spec->address >= size)
            continue;
        memcpy(&word, bytes + (change->address - spec->address), sizeof word);
        code_word_apply(change, true, &word);
        memcpy(bytes + (change->address - spec->address), &word, sizeof word);
    }
    return hook_function(spec, bytes, size, read_elsewhere, image);
}

// The kernel copies eight bytes within a cache line in one move.
bool patches_apply(int memory, const struct code_word *change, bool is_undone)
{
    uint64_t word;

    if (pread(memory, &word, sizeof word, (off_t)change->address) != sizeof word ||
        !code_word_apply(change, is_undone, &word))
        return is_undone;
    return pwrite(memory, &word, sizeof word, (off_t)change->address) == sizeof word;
}
