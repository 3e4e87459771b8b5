// Turns a profile's addresses into functions, files and lines. One thread uses a symbolizer, with
// one profile; it may block on the disk, so that thread is not the event loop's.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "daemon/profile/profile.h"
#include "daemon/symbols/debuginfod.h"

struct symbolizer_options {
    const char *const *debug_folders; // searched before /usr/lib/debug; copied
    size_t debug_folder_count;
    struct debuginfod *debuginfod; // or NULL; it must outlive the symbolizer
};

struct elf_file;
struct symbolizer;

struct symbolizer *symbolizer_create(const struct symbolizer_options *options);
void symbolizer_destroy(struct symbolizer *symbolizer);

// Offers an open file that may be the module's, and takes the descriptor. It is cheap, and is
// closed at once if the module already has its file. A file whose build id differs is never used.
void symbolizer_offer_file(struct symbolizer *symbolizer, const struct profile *profile,
                           uint32_t module, int fd);

// In place of an offer, looks for the module's files by its build id, at its own path too. Returns
// the one that says most, which the symbolizer keeps, or NULL.
const struct elf_file *symbolizer_search(struct symbolizer *symbolizer,
                                         const struct profile *profile, uint32_t module);

// Writes up to MOST_FRAMES lines for an ELF address, innermost first, and returns how many.
uint32_t symbolizer_lines(struct symbolizer *symbolizer, struct profile *profile, uint32_t module,
                          uint64_t address, struct profile_line *lines);

// How far an ELF address lies into its function, by the module's unwind table; 0 if unknown.
uint32_t symbolizer_function_offset(struct symbolizer *symbolizer, uint32_t module,
                                    uint64_t address);

// Sets the lines of a location from its module's file, or from a separate debug file. A location
// for which no name is known keeps what it had, and gets its function's offset.
void symbolizer_resolve(struct symbolizer *symbolizer, struct profile *profile, uint32_t location);

// Names a location after a linker symbol that was found some other way, demangled if need be.
void symbolizer_name(struct profile *profile, uint32_t location, const char *symbol);
