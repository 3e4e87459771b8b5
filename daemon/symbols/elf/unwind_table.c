#include "daemon/symbols/elf/unwind_table.h"

#include <dwarf.h>
#include <stdlib.h>

#include "daemon/base/memory.h"

enum { MOST_FUNCTIONS = 1 << 23 };

// The start of .eh_frame_hdr, in the one encoding that linkers write. Sorted entries follow it.
struct header {
    uint8_t version, pointer_encoding, count_encoding, entry_encoding;
    int32_t eh_frame;
    uint32_t count;
};

// Both are relative to the header.
struct entry {
    int32_t start;
    int32_t description;
};

// The start of a function's record in .eh_frame. Its start is relative to that very field.
struct description {
    uint32_t length, common_part;
    union {
        struct {
            int32_t start;
            uint32_t size;
        } narrow;
        struct {
            int64_t start;
            uint64_t size;
        } wide; // in the large code model
    };
};

struct unwind_table {
    const struct elf_file *file;
    uint64_t base; // the header's address
    uint32_t count;
    struct entry entries[];
};

static bool is_usual(const struct header *header)
{
    return header->version == 1 && (header->pointer_encoding & 7) == DW_EH_PE_udata4 &&
           header->count_encoding == DW_EH_PE_udata4 &&
           header->entry_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4);
}

static bool find_header(const struct elf_file *file, GElf_Phdr *segment)
{
    for (int i = 0; gelf_getphdr(file->elf, i, segment); i++)
        if (segment->p_type == PT_GNU_EH_FRAME)
            return true;
    return false;
}

struct unwind_table *unwind_table_read(const struct elf_file *file)
{
    GElf_Phdr segment;
    struct header header;

    if (!file || !find_header(file, &segment) ||
        !elf_file_read(file, segment.p_offset, &header, sizeof header) || !is_usual(&header))
        return NULL;

    size_t size = header.count * sizeof(struct entry);
    if (header.count > MOST_FUNCTIONS || sizeof header + size > segment.p_filesz ||
        size > (uint64_t)file->status.st_size)
        return NULL;

    struct unwind_table *table = memory_zeroed(1, sizeof *table + size);
    *table = (struct unwind_table){file, segment.p_vaddr, header.count};
    if (elf_file_read(file, segment.p_offset + sizeof header, table->entries, size))
        return table;
    free(table);
    return NULL;
}

void unwind_table_destroy(struct unwind_table *table)
{
    free(table);
}

static uint64_t relative(uint64_t base, int64_t distance)
{
    return base + (uint64_t)distance;
}

static const struct entry *last_starting_by(const struct unwind_table *table, uint64_t address)
{
    uint32_t low = 0, high = table->count;

    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (relative(table->base, table->entries[middle].start) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &table->entries[low - 1] : NULL;
}

// Reads as much as the segment holds at that address, up to `size`.
static bool read_at(const struct elf_file *file, uint64_t address, void *bytes, size_t size)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        uint64_t offset = address - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && offset < segment.p_filesz)
            return elf_file_read(file, segment.p_offset + offset, bytes,
                                 size < segment.p_filesz - offset ? size
                                                                  : segment.p_filesz - offset);
    }
    return false;
}

// The start is known already, so it shows which width the record has. 0 if neither fits.
static uint64_t size_of_function(const struct elf_file *file, uint64_t place, uint64_t start)
{
    struct description record = {0};
    uint64_t field = place + offsetof(struct description, narrow);

    if (!read_at(file, place, &record, sizeof record))
        return 0;
    if (relative(field, record.wide.start) == start)
        return record.wide.size <= UINT32_MAX ? record.wide.size : 0;
    return relative(field, record.narrow.start) == start ? record.narrow.size : 0;
}

uint32_t unwind_table_offset(const struct unwind_table *table, uint64_t address)
{
    const struct entry *entry = last_starting_by(table, address);
    if (!entry)
        return 0;

    uint64_t start = relative(table->base, entry->start);
    uint64_t size = size_of_function(table->file, relative(table->base, entry->description), start);
    return address - start < size ? (uint32_t)(address - start) : 0;
}
