// Reads a debug section into memory from the front, decompressing it, no further than is asked.
#pragma once

#include "daemon/symbols/elf/elf_file.h"

// A zeroed one is an empty section.
struct section_reader {
    unsigned char *bytes; // they do not move, and are zero from `loaded` to a little beyond `size`
    uint64_t size, loaded;

    const struct elf_file *file;
    uint64_t offset, end; // what is left to read of the file
    struct inflater *inflater;
};

// `name` is what follows ".debug_". A section that is missing, damaged or too large is empty.
void section_reader_open(struct section_reader *reader, const struct elf_file *file,
                         const char *name);
void section_reader_close(struct section_reader *reader);

// True if the first `size` bytes are now loaded.
bool section_reader_load(struct section_reader *reader, uint64_t size);
