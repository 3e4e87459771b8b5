// Finds ELF notes in loaded modules.
#pragma once

#include <link.h>
#include <stdint.h>

#include "common/attach.h"

// Put this in a module that holds none of the program's code, to keep its frames out of stacks.
#define MARK_AS_ADAPTER                                  \
    __asm__(".pushsection .note.heaptap, \"a\", %note\n" \
            ".balign 4\n"                                \
            ".long 8, 0, 2\n"                            \
            ".asciz \"" OWN_NOTE_NAME "\"\n"             \
            ".popsection")

// A module's program headers.
struct segments {
    const ElfW(Phdr) * items;
    size_t count;
};

// Returns the descriptor of the note with this name and type, and sets its size. NULL if there is
// none.
const void *notes_find(uintptr_t bias, struct segments segments, const char *name, uint32_t type,
                       uint32_t *size);
