// The executable and the libraries that the loader has mapped. Nothing here takes a lock.
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

struct loaded_module {
    uintptr_t start, end;
    const void *unwind_table; // its .eh_frame_hdr, or NULL
    const struct link_map *map;
};

// Finds the module that holds an address.
bool module_find(const void *address, struct loaded_module *module);

// False if dlopen() may still be writing to that module.
bool module_is_relocated(const void *address);

static inline bool module_holds(const struct loaded_module *module, const void *address)
{
    return (uintptr_t)address - module->start < module->end - module->start;
}

// Adds the module that holds `address` to our memory, as base/pages.h lists it.
void module_count_as_ours(const void *address);

// Call it once, before those below. `is_first` says that dlopen() cannot have been called yet.
void module_note_start_up(bool is_first);

// Whether it was loaded at start-up, and so is never unloaded.
bool module_is_permanent(const struct loaded_module *module);
bool module_is_executable(const struct loaded_module *module);

// As notes_find(), in any of the module's segments.
const void *module_find_note(const struct loaded_module *module, const char *name, uint32_t type,
                             uint32_t *size);

// Writes the path of its file into PATH_MAX zeroed bytes, which stay zero past the path's end.
// Returns whether the file has been deleted.
bool module_find_path(const struct loaded_module *module, char *path);
