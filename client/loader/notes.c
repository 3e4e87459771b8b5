#include "client/loader/notes.h"

#include <stdbool.h>
#include <string.h>

// Tools that rewrite binaries sometimes leave a note segment that is not loaded.
static bool is_loaded(struct segments segments, const ElfW(Phdr) * notes)
{
    for (const ElfW(Phdr) *each = segments.items; each < segments.items + segments.count; each++)
        if (each->p_type == PT_LOAD && each->p_flags & PF_R && notes->p_vaddr >= each->p_vaddr &&
            notes->p_vaddr + notes->p_memsz <= each->p_vaddr + each->p_memsz)
            return true;
    return false;
}

static const void *find_in(uintptr_t bias, const ElfW(Phdr) * segment, const char *name,
                           uint32_t type, uint32_t *size)
{
    uintptr_t next = bias + segment->p_vaddr;
    uintptr_t end = next + segment->p_memsz;
    uintptr_t padding = segment->p_align == 8 ? 7 : 3;
    size_t name_size = strlen(name) + 1;

    while (next % 4 == 0 && next + sizeof(ElfW(Nhdr)) <= end) {
        const ElfW(Nhdr) *note = (const void *)next;
        uintptr_t descriptor = (next + sizeof *note + note->n_namesz + padding) & ~padding;
        if (descriptor + note->n_descsz > end)
            break;
        if (note->n_type == type && note->n_namesz == name_size &&
            memcmp(note + 1, name, name_size) == 0) {
            *size = note->n_descsz;
            return (const void *)descriptor;
        }
        next = (descriptor + note->n_descsz + padding) & ~padding;
    }
    return NULL;
}

const void *notes_find(uintptr_t bias, struct segments segments, const char *name, uint32_t type,
                       uint32_t *size)
{
    const void *found = NULL;

    for (size_t i = 0; i < segments.count && !found; i++)
        if (segments.items[i].p_type == PT_NOTE && is_loaded(segments, &segments.items[i]))
            found = find_in(bias, &segments.items[i], name, type, size);
    return found;
}
