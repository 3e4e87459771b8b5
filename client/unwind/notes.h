// Finds ELF notes in loaded modules.
#pragma once

#include <link.h>
#include <stdint.h>

// Returns the descriptor of the note with this name and type, and sets its size. NULL if `segment`
// has no such note, or is no segment of notes.
const void *notes_find(uintptr_t bias, const ElfW(Phdr) * segment, const char *name, uint32_t type,
                       uint32_t *size);
