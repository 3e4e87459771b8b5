#include "client/cfi/entry.h"

#include <string.h>

#include "client/base/system.h"

// The first bytes of .eh_frame_hdr, as linkers write them: version 1, and a table of 4-byte offsets
// from the header that is counted in 4 bytes.
enum { HEADER_VERSION = 1, COUNT_ENCODING = 0x03, TABLE_ENCODING = 0x3b };
enum { OFFSET_SIZE = 4, TABLE_ROW_SIZE = 2 * OFFSET_SIZE, LONGEST_AUGMENTATION = 8 };

// Far beyond any function's. A wrong length must not have us run through all of a module's zeros.
enum { LONGEST_RECORD = 4 << 20 };

// The segment that holds the search table, or nothing. The module's bounds would not do, since the
// loader leaves holes between segments.
static struct extent find_table_segment(const struct loaded_module *module)
{
    const ElfW(Ehdr) *header = (const void *)module->start;

    if (module->start % SMALLEST_PAGE || !system_can_read(module->start) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_phoff != sizeof *header ||
        sizeof *header + header->e_phnum * sizeof(ElfW(Phdr)) > SMALLEST_PAGE)
        return (struct extent){0};

    const ElfW(Phdr) *segments = (const void *)(header + 1);
    for (const ElfW(Phdr) *each = segments; each < segments + header->e_phnum; each++) {
        struct extent extent = {module->map->l_addr + each->p_vaddr, each->p_filesz};
        if (each->p_type == PT_LOAD && each->p_flags & PF_R &&
            (uintptr_t)module->unwind_table - extent.start < extent.size)
            return extent;
    }
    return (struct extent){0};
}

// The address of the last entry that starts at or before the address, or 0.
static uintptr_t search_table(struct reader reader, uintptr_t address)
{
    uintptr_t header = reader.at;
    uintptr_t found = 0;

    if (!header || reader_unsigned(&reader, 1) != HEADER_VERSION)
        return 0;
    uint8_t section_encoding = (uint8_t)reader_unsigned(&reader, 1);
    uint64_t count_encoding = reader_unsigned(&reader, 1);
    if (count_encoding != COUNT_ENCODING || reader_unsigned(&reader, 1) != TABLE_ENCODING)
        return 0;
    reader_pointer(&reader, section_encoding);

    uint64_t high = reader_unsigned(&reader, OFFSET_SIZE);
    uintptr_t table = reader.at;
    for (uint64_t low = 0; low < high && !reader.has_failed;) {
        uint64_t middle = (low + high) / 2;
        reader.at = table + middle * TABLE_ROW_SIZE;
        if (header + (uint64_t)reader_signed(&reader, OFFSET_SIZE) <= address) {
            found = header + (uint64_t)reader_signed(&reader, OFFSET_SIZE);
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return reader.has_failed ? 0 : found;
}

static struct reader read_record(const struct reader *earlier, uintptr_t address)
{
    struct reader reader = reader_over(earlier, address, UINTPTR_MAX);
    uint64_t size = reader_unsigned(&reader, OFFSET_SIZE);

    if (size == UINT32_MAX)
        size = reader_unsigned(&reader, sizeof size);
    reader.has_failed |= size > LONGEST_RECORD;
    return reader_take(&reader, size);
}

// Each letter says what comes next in the data. One that is not known ends what can be read.
static bool read_augmentation(struct reader data, const char *letters, struct cfi_entry *entry)
{
    for (; *letters; letters++) {
        if (*letters == 'R')
            entry->pointer_encoding = (uint8_t)reader_unsigned(&data, 1);
        else if (*letters == 'P')
            reader_pointer(&data, (uint8_t)reader_unsigned(&data, 1) & POINTER_FORM);
        else if (*letters == 'L')
            reader_unsigned(&data, 1);
        else if (*letters == 'S')
            entry->is_signal_frame = true;
        else
            break;
    }
    return !data.has_failed;
}

static bool read_common_part(struct reader reader, struct cfi_entry *entry, bool *has_data)
{
    char letters[LONGEST_AUGMENTATION + 1] = "";

    uint64_t id = reader_unsigned(&reader, OFFSET_SIZE);
    uint64_t version = reader_unsigned(&reader, 1);
    for (size_t i = 0; (letters[i] = (char)reader_unsigned(&reader, 1)); i++)
        if (i == LONGEST_AUGMENTATION)
            return false;
    if (id != 0 || (version != 1 && version != 3) || (*letters && *letters != 'z'))
        return false;

    entry->code_factor = reader_uleb(&reader);
    entry->data_factor = reader_sleb(&reader);
    entry->return_register = version == 1 ? reader_unsigned(&reader, 1) : reader_uleb(&reader);
    *has_data = *letters == 'z';
    if (*has_data &&
        !read_augmentation(reader_take(&reader, reader_uleb(&reader)), letters + 1, entry))
        return false;
    entry->common_instructions = reader;
    return !reader.has_failed;
}

bool cfi_find_entry(const struct loaded_module *module, uintptr_t address, struct cfi_entry *entry)
{
    const struct reader table = {(uintptr_t)module->unwind_table, UINTPTR_MAX,
                                 find_table_segment(module)};
    uintptr_t place = search_table(table, address);
    bool has_data;

    if (!place)
        return false;
    *entry = (struct cfi_entry){0};

    struct reader reader = read_record(&table, place);
    uintptr_t field = reader.at;
    uint64_t distance = reader_unsigned(&reader, OFFSET_SIZE);
    if (!distance || !read_common_part(read_record(&reader, field - distance), entry, &has_data))
        return false;

    entry->start = reader_pointer(&reader, entry->pointer_encoding);
    uint64_t size = reader_pointer(&reader, entry->pointer_encoding & POINTER_FORM);
    if (has_data)
        reader_take(&reader, reader_uleb(&reader));
    entry->instructions = reader;
    return !reader.has_failed && address - entry->start < size;
}
