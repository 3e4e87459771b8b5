#include "daemon/symbols/unit_set.h"

#include <dwarf.h>

#include "daemon/base/memory.h"
#include "daemon/base/table.h"

struct unit_set {
    struct debug_folders *folders;
    char *path;
    struct dwarf_image *image;
    struct dwarf_image *shared_image; // from dwz, or NULL

    // A value in these is the offset of a unit. The first is cheap to read, but clang leaves its
    // units out of .debug_aranges; the second takes all of .debug_info, so it waits for a miss.
    struct range_index listed, scanned;
    bool is_scanned;

    ARRAY(struct unit *) opened;
    struct table opened_index; // by Dwarf_CU, under both halves of a split unit
};

struct aranges_header {
    uint32_t length;
    uint16_t version;
    uint32_t unit_offset;
    uint8_t address_size, segment_size;
    uint32_t padding;
} __attribute__((packed));

_Static_assert(sizeof(struct aranges_header) == 16, "as in 32-bit DWARF with 8-byte addresses");

// dwarf_getaranges() would read the header of every unit, and so need all of them decompressed.
static void read_listed_ranges(struct unit_set *units)
{
    struct aranges_header header;
    uint64_t offset = 0;

    while (dwarf_image_read(units->image, SECTION_ARANGES, offset, &header, sizeof header) &&
           header.length != UINT32_MAX && header.version == 2 &&
           header.address_size == sizeof(uint64_t)) {
        uint64_t end = offset + sizeof header.length + header.length;
        uint64_t pair[2];

        for (offset += sizeof header;
             offset < end &&
             dwarf_image_read(units->image, SECTION_ARANGES, offset, pair, sizeof pair);
             offset += sizeof pair)
            range_index_add(&units->listed, pair[0], pair[0] + pair[1], header.unit_offset);
        offset = end;
    }
    range_index_sort(&units->listed);
}

bool unit_set_read_root(struct unit_set *units, Dwarf_Off offset, Dwarf_Die *root, Dwarf_Off *next)
{
    Dwarf *dwarf = dwarf_image_dwarf(units->image);
    size_t header_size;

    return dwarf_image_load_unit(units->image, SECTION_INFO, offset) &&
           dwarf_nextcu(dwarf, offset, next, &header_size, NULL, NULL, NULL) == 0 &&
           *next > offset && dwarf_offdie(dwarf, offset + header_size, root);
}

static void scan_ranges(struct unit_set *units)
{
    Dwarf_Die root;

    for (Dwarf_Off offset = 0, next; unit_set_read_root(units, offset, &root, &next); offset = next)
        for (struct die_ranges ranges = {&root}; die_ranges_next(&ranges);)
            range_index_add(&units->scanned, ranges.start, ranges.end, offset);
    range_index_sort(&units->scanned);
    units->is_scanned = true;
}

static void attach_shared_file(struct unit_set *units, const struct elf_file *file)
{
    struct elf_file *shared =
        debug_search_shared(units->folders, file->path ? file->path : units->path, file);

    units->shared_image = shared ? dwarf_image_open(shared) : NULL;
    if (units->shared_image && dwarf_image_load_all(units->shared_image, SECTION_INFO))
        dwarf_setalt(dwarf_image_dwarf(units->image), dwarf_image_dwarf(units->shared_image));
    elf_file_close(shared);
}

struct unit_set *unit_set_open(const struct elf_file *file, struct debug_folders *folders,
                               const char *path)
{
    struct dwarf_image *image = debug_search_has_dwarf(file) ? dwarf_image_open(file) : NULL;
    if (!image)
        return NULL;

    struct unit_set *units = memory_zeroed(1, sizeof *units);
    units->folders = folders;
    units->path = memory_copy_text(path);
    units->image = image;
    attach_shared_file(units, file);
    read_listed_ranges(units);
    return units;
}

void unit_set_close(struct unit_set *units)
{
    if (!units)
        return;

    array_for_each (unit, &units->opened) {
        unit_index_free(&(*unit)->index);
        dwarf_split_close((*unit)->split);
        free(*unit);
    }
    array_free(&units->opened);
    table_free(&units->opened_index);
    range_index_free(&units->listed);
    range_index_free(&units->scanned);
    dwarf_image_close(units->image);
    dwarf_image_close(units->shared_image);
    free(units->path);
    free(units);
}

static uint64_t hash_owner(const Dwarf_Die *die)
{
    return hash_pair((uintptr_t)die->cu, 0);
}

static struct unit *open_unit(struct unit_set *units, const Dwarf_Die *root)
{
    struct unit *unit = memory_zeroed(1, sizeof *unit);
    unit->root = *root;
    unit->split = dwarf_split_open(units->image, &unit->root, units->folders, units->path);
    unit_index_build(&unit->index, unit->split ? &unit->split->root : &unit->root, unit->split);

    uint32_t position = (uint32_t)units->opened.count;
    *array_push(&units->opened) = unit;
    table_add(&units->opened_index, hash_owner(root), position);
    if (unit->split)
        table_add(&units->opened_index, hash_owner(&unit->split->root), position);
    return unit;
}

struct unit *unit_set_owner(struct unit_set *units, Dwarf_Die *die)
{
    table_for_each_match (match, &units->opened_index, hash_owner(die)) {
        struct unit *unit = units->opened.items[match.index];
        if (unit->root.cu == die->cu || (unit->split && unit->split->root.cu == die->cu))
            return unit;
    }

    Dwarf_Die root;
    return dwarf_diecu(die, &root, NULL, NULL) ? open_unit(units, &root) : NULL;
}

struct unit *unit_set_find(struct unit_set *units, uint64_t address)
{
    const struct range *range = range_index_find(&units->listed, address, NULL);
    if (!range) {
        if (!units->is_scanned)
            scan_ranges(units);
        range = range_index_find(&units->scanned, address, NULL);
    }

    Dwarf_Die root;
    Dwarf_Off next;
    if (!range || !unit_set_read_root(units, range->value, &root, &next))
        return NULL;

    Dwarf_Attribute attribute;
    Dwarf_Word lines;
    if (dwarf_formudata(dwarf_attr(&root, DW_AT_stmt_list, &attribute), &lines) != 0 ||
        !dwarf_image_load_unit(units->image, SECTION_LINE, lines))
        return NULL;
    return unit_set_owner(units, &root);
}

bool unit_set_follow(struct unit_set *units, Dwarf_Die *die, unsigned name, Dwarf_Die *target)
{
    Dwarf_Attribute attribute;
    if (!dwarf_attr(die, name, &attribute))
        return false;

    bool may_leave_unit = attribute.form == DW_FORM_ref_addr || attribute.form == DW_FORM_ref_sig8;
    if (may_leave_unit && !dwarf_image_load_all(units->image, SECTION_INFO))
        return false;
    return dwarf_formref_die(&attribute, target);
}

void unit_set_load_locations(struct unit_set *units)
{
    dwarf_image_load_all(units->image, SECTION_LOC);
    dwarf_image_load_all(units->image, SECTION_LOCLISTS);
}
