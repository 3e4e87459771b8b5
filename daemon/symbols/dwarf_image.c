#include "daemon/symbols/dwarf_image.h"

#include <endian.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/symbols/elf/section_reader.h"

enum {
    NAME_SIZE = 32,
    HOST_BYTE_ORDER = BYTE_ORDER == LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB,
    // In the outline, the null section and the section of names come before ours.
    NAMES_HEADER = 1,
    FIRST_HEADER = 2,
    HEADER_COUNT = FIRST_HEADER + SECTION_COUNT,
};

static const char *const section_names[SECTION_COUNT] = {
    [SECTION_INFO] = "info",       [SECTION_LINE] = "line",
    [SECTION_LOC] = "loc",         [SECTION_LOCLISTS] = "loclists",
    [SECTION_ABBREV] = "abbrev",   [SECTION_ADDR] = "addr",
    [SECTION_ARANGES] = "aranges", [SECTION_LINE_STR] = "line_str",
    [SECTION_RANGES] = "ranges",   [SECTION_RNGLISTS] = "rnglists",
    [SECTION_STR] = "str",         [SECTION_STR_OFFSETS] = "str_offsets",
};

// An ELF file with nothing but headers. Its sections' data is pointed at our buffers.
struct outline {
    Elf64_Ehdr file;
    Elf64_Shdr headers[HEADER_COUNT];
    char names[HEADER_COUNT][NAME_SIZE];
};

struct dwarf_image {
    struct outline outline;
    struct section_reader sections[SECTION_COUNT];
    Elf *elf;
    Dwarf *dwarf;
};

static void draw_outline(struct outline *outline, const char *suffix)
{
    outline->file = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, HOST_BYTE_ORDER, EV_CURRENT},
        .e_type = ET_DYN,
        .e_version = EV_CURRENT,
        .e_shoff = offsetof(struct outline, headers),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = HEADER_COUNT,
        .e_shstrndx = NAMES_HEADER,
    };
    outline->headers[NAMES_HEADER] = (Elf64_Shdr){
        .sh_type = SHT_STRTAB,
        .sh_offset = offsetof(struct outline, names),
        .sh_size = sizeof outline->names,
    };

    for (int i = FIRST_HEADER; i < HEADER_COUNT; i++) {
        outline->headers[i] = (Elf64_Shdr){.sh_name = i * NAME_SIZE, .sh_type = SHT_PROGBITS};
        snprintf(outline->names[i], NAME_SIZE, ".debug_%s%s", section_names[i - FIRST_HEADER],
                 suffix);
    }
}

static void present(struct dwarf_image *image, int section, unsigned char *bytes, size_t size)
{
    Elf_Data *data = elf_getdata(elf_getscn(image->elf, FIRST_HEADER + section), NULL);
    if (data) {
        data->d_buf = bytes;
        data->d_size = size;
    }
}

static struct dwarf_image *read_sections(const struct elf_file *file, const char *suffix)
{
    struct dwarf_image *image = memory_zeroed(1, sizeof *image);
    draw_outline(&image->outline, suffix);

    const char *identity = elf_getident(file->elf, NULL);
    if (identity && identity[EI_DATA] == HOST_BYTE_ORDER)
        image->elf = elf_memory((char *)&image->outline, sizeof image->outline);

    for (int i = 0; image->elf && i < SECTION_COUNT; i++) {
        struct section_reader *reader = &image->sections[i];
        section_reader_open(reader, file,
                            image->outline.names[FIRST_HEADER + i] + strlen(".debug_"));
        if (i < SECTION_ABBREV || section_reader_load(reader, reader->size))
            present(image, i, reader->bytes, reader->size);
    }
    return image;
}

static struct dwarf_image *begin(struct dwarf_image *image)
{
    image->dwarf = image->elf ? dwarf_begin_elf(image->elf, DWARF_C_READ, NULL) : NULL;
    if (image->dwarf)
        return image;

    dwarf_image_close(image);
    return NULL;
}

struct dwarf_image *dwarf_image_open(const struct elf_file *file)
{
    return begin(read_sections(file, ""));
}

struct dwarf_image *dwarf_image_open_split(const struct elf_file *file,
                                           const struct dwarf_image *skeleton,
                                           uint64_t address_base)
{
    struct dwarf_image *image = read_sections(file, ".dwo");
    const struct section_reader *addresses = &skeleton->sections[SECTION_ADDR];

    if (address_base < addresses->loaded)
        present(image, SECTION_ADDR, addresses->bytes + address_base,
                addresses->loaded - address_base);
    return begin(image);
}

void dwarf_image_close(struct dwarf_image *image)
{
    if (!image)
        return;

    dwarf_end(image->dwarf);
    elf_end(image->elf);
    for (int i = 0; i < SECTION_COUNT; i++)
        section_reader_close(&image->sections[i]);
    free(image);
}

Dwarf *dwarf_image_dwarf(const struct dwarf_image *image)
{
    return image->dwarf;
}

bool dwarf_image_load_all(struct dwarf_image *image, enum dwarf_section section)
{
    return section_reader_load(&image->sections[section], image->sections[section].size);
}

bool dwarf_image_load_unit(struct dwarf_image *image, enum dwarf_section section, uint64_t offset)
{
    struct section_reader *reader = &image->sections[section];
    uint32_t length;

    if (!section_reader_load(reader, offset + sizeof length) ||
        !dwarf_image_read(image, section, offset, &length, sizeof length))
        return false;

    // This marks the rare 64-bit format.
    if (length == UINT32_MAX)
        return dwarf_image_load_all(image, section);
    return section_reader_load(reader, offset + sizeof length + length);
}

bool dwarf_image_read(const struct dwarf_image *image, enum dwarf_section section, uint64_t offset,
                      void *bytes, size_t size)
{
    const struct section_reader *reader = &image->sections[section];
    if (offset > reader->loaded || size > reader->loaded - offset)
        return false;

    memcpy(bytes, reader->bytes + offset, size);
    return true;
}
