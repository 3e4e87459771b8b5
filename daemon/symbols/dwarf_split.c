#include "daemon/symbols/dwarf_split.h"

#include <dwarf.h>
#include <string.h>

#include "daemon/base/memory.h"

enum { RANGE_LISTS_HEADER_SIZE = 12 };

// libdw interprets some offsets, and refuses those that point into the other half.
static Dwarf_Word raw_offset(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    uint32_t offset = 0;

    if (dwarf_attr(die, name, &attribute) && attribute.form == DW_FORM_sec_offset)
        memcpy(&offset, attribute.valp, sizeof offset);
    return offset;
}

static uint64_t unit_id(Dwarf_CU *unit)
{
    uint64_t id = 0;
    dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    return id;
}

static bool find_root(struct dwarf_split *split, uint64_t id)
{
    Dwarf *dwarf = dwarf_image_dwarf(split->image);
    Dwarf_CU *unit = NULL;
    uint8_t type;

    while (dwarf_get_units(dwarf, unit, &unit, &split->version, &type, &split->root, NULL) == 0)
        if (type == DW_UT_split_compile && unit_id(unit) == id)
            return true;
    return false;
}

// Takes the path.
static void try_file(struct dwarf_split *split, Dwarf_Die *skeleton, char *path)
{
    struct elf_file *file = split->image ? NULL : elf_file_open(path);
    free(path);
    if (!file)
        return;

    unsigned base =
        dwarf_hasattr(skeleton, DW_AT_addr_base) ? DW_AT_addr_base : DW_AT_GNU_addr_base;
    split->image = dwarf_image_open_split(file, split->skeleton_image, raw_offset(skeleton, base));
    if (split->image && !(dwarf_image_load_all(split->image, SECTION_INFO) &&
                          find_root(split, unit_id(skeleton->cu)))) {
        dwarf_image_close(split->image);
        split->image = NULL;
    }
    elf_file_close(file);
}

struct dwarf_split *dwarf_split_open(const struct dwarf_image *image, Dwarf_Die *skeleton,
                                     struct debug_folders *folders, const char *path)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr(skeleton, DW_AT_dwo_name, &attribute));
    if (!name)
        name = dwarf_formstring(dwarf_attr(skeleton, DW_AT_GNU_dwo_name, &attribute));
    if (!name)
        return NULL;

    struct dwarf_split *split = memory_zeroed(1, sizeof *split);
    split->skeleton_image = image;
    split->ranges_base = raw_offset(skeleton, DW_AT_GNU_ranges_base);
    dwarf_formaddr(dwarf_attr(skeleton, DW_AT_low_pc, &attribute), &split->base_address);

    const char *built_in = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
    try_file(split, skeleton,
             memory_format("%s/%s", name[0] != '/' && built_in ? built_in : "", name));
    try_file(split, skeleton, debug_search_beside(path, basename(name)));
    array_for_each (folder, &folders->paths)
        try_file(split, skeleton, memory_format("%s/%s", *folder, basename(name)));

    if (split->image)
        return split;
    free(split);
    return NULL;
}

void dwarf_split_close(struct dwarf_split *split)
{
    if (split)
        dwarf_image_close(split->image);
    free(split);
}

// In DWARF 4 the lists stay with the skeleton, as pairs of addresses.
static bool next_in_skeleton(struct die_ranges *ranges)
{
    const struct dwarf_split *split = ranges->split;
    if (ranges->offset == 0) {
        ranges->offset = (ptrdiff_t)(split->ranges_base + raw_offset(ranges->die, DW_AT_ranges));
        ranges->base = split->base_address;
    }

    uint64_t pair[2];
    while (dwarf_image_read(split->skeleton_image, SECTION_RANGES, ranges->offset, pair,
                            sizeof pair) &&
           (pair[0] || pair[1])) {
        ranges->offset += sizeof pair;
        if (pair[0] != UINT64_MAX) {
            ranges->start = ranges->base + pair[0];
            ranges->end = ranges->base + pair[1];
            return true;
        }
        ranges->base = pair[1];
    }
    return false;
}

// libdw can read a DWARF 5 list, if it is started with the base address that only the skeleton has.
static bool start_split_list(struct die_ranges *ranges)
{
    Dwarf_Attribute attribute;
    Dwarf_Word index;
    uint32_t offset;

    if (dwarf_formudata(dwarf_attr(ranges->die, DW_AT_ranges, &attribute), &index) != 0 ||
        attribute.form != DW_FORM_rnglistx ||
        !dwarf_image_read(ranges->split->image, SECTION_RNGLISTS,
                          RANGE_LISTS_HEADER_SIZE + index * sizeof offset, &offset, sizeof offset))
        return false;

    ranges->offset = RANGE_LISTS_HEADER_SIZE + (ptrdiff_t)offset;
    ranges->base = ranges->split->base_address;
    return true;
}

bool die_ranges_next(struct die_ranges *ranges)
{
    if (ranges->split && dwarf_hasattr(ranges->die, DW_AT_ranges)) {
        if (ranges->split->version < 5)
            return next_in_skeleton(ranges);
        if (ranges->offset == 0 && !start_split_list(ranges))
            return false;
    }

    ranges->offset =
        dwarf_ranges(ranges->die, ranges->offset, &ranges->base, &ranges->start, &ranges->end);
    return ranges->offset > 0;
}
