// A file's DWARF sections, held in our own memory and presented to libdw.
//
// Given the file itself, libdw would read and decompress every section at once, and would open and
// map other files that the DWARF names. Given an image, it sees only the sections that we use. The
// largest, those before SECTION_ABBREV, are filled from the front on request: load what libdw will
// read before calling it.
#pragma once

#include <elfutils/libdw.h>

#include "daemon/symbols/elf/elf_file.h"

enum dwarf_section {
    SECTION_INFO,
    SECTION_LINE,
    SECTION_LOC,
    SECTION_LOCLISTS,
    SECTION_ABBREV,
    SECTION_ADDR,
    SECTION_ARANGES,
    SECTION_LINE_STR,
    SECTION_RANGES,
    SECTION_RNGLISTS,
    SECTION_STR,
    SECTION_STR_OFFSETS,
    SECTION_COUNT
};

struct dwarf_image;

// Returns NULL if there is no usable DWARF. The file must stay open until the last load.
struct dwarf_image *dwarf_image_open(const struct elf_file *file);

// The same for a .dwo file, whose addresses start at `address_base` in the skeleton's table.
struct dwarf_image *dwarf_image_open_split(const struct elf_file *file,
                                           const struct dwarf_image *skeleton,
                                           uint64_t address_base);
void dwarf_image_close(struct dwarf_image *image);

Dwarf *dwarf_image_dwarf(const struct dwarf_image *image);

// Load up to the end of the unit that starts at `offset`, or the whole section.
bool dwarf_image_load_unit(struct dwarf_image *image, enum dwarf_section section, uint64_t offset);
bool dwarf_image_load_all(struct dwarf_image *image, enum dwarf_section section);

// Copies loaded bytes, or returns false if they lie outside the section.
bool dwarf_image_read(const struct dwarf_image *image, enum dwarf_section section, uint64_t offset,
                      void *bytes, size_t size);
