#include "daemon/inspect/modules.h"

#include <elf.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/inspect/ranges.h"

enum { MOST_MAPPINGS = 16, MOST_SEGMENTS = 32 };

// The first mapping of the module that a writable one belongs to, or NULL if it is of another file.
static const struct mapping *find_start(const mapping_list *mappings, const struct mapping *data)
{
    bool has_code = false;

    for (const struct mapping *each = data; each >= mappings->items && data - each < MOST_MAPPINGS;
         each--) {
        if (each->inode != data->inode || each->device != data->device)
            continue;
        has_code |= each->protection & PROT_EXEC;
        if (each->offset == 0 && has_code)
            return each;
    }
    return NULL;
}

// Returns its end; or 0 if its header is not resident, as in a child that has yet to touch it.
static uint64_t measure(struct space *space, const struct mapping *first,
                        struct module_data *module)
{
    const uint64_t page = (uint64_t)getpagesize();
    Elf64_Phdr segments[MOST_SEGMENTS];
    Elf64_Ehdr header;
    uint64_t lowest = UINT64_MAX;
    uint64_t end = 0;

    if (!space_read(space, first->start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_phnum > MOST_SEGMENTS ||
        !space_read(space, first->start + header.e_phoff, segments,
                    header.e_phnum * sizeof *segments))
        return 0;
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        if (segment->p_type == PT_TLS)
            module->thread_local_size = segment->p_memsz + segment->p_align;
        if (segment->p_type != PT_LOAD)
            continue;
        lowest = lowest == UINT64_MAX ? segment->p_vaddr / page * page : lowest;
        end = first->start + segment->p_vaddr + segment->p_memsz - lowest;
    }
    module->is_measured = end;
    module->bias = first->start - lowest;
    return (end + page - 1) / page * page;
}

void modules_find_data(struct space *space, module_data_list *found)
{
    const mapping_list *mappings = space_mappings(space);

    array_for_each (mapping, mappings) {
        const struct mapping *first =
            mapping->inode && !mapping->is_shared && mapping->protection & PROT_WRITE
                ? find_start(mappings, mapping)
                : NULL;
        if (!first)
            continue;

        struct module_data *module = array_push(found);
        struct range range = {mapping->start, mapping->end};
        uint64_t end = measure(space, first, module);
        for (const struct mapping *next;
             (next = maps_find(mappings, range.end)) && !next->inode &&
             (end ? range.end < end : range.end == mapping->end && !next->name[0]);)
            range.end = end && end < next->end ? end : next->end;
        module->range = range;
        module->mapping = mapping;
    }
}

static bool is_profilers(const struct mapping *mapping)
{
    return strstr(mapping->name, "/memfd:heaptap-") ||
           strstr(mapping->name, "libheaptap-malloc.so") || strstr(mapping->name, "/libheaptap.so");
}

void modules_add_profiler(struct space *space, range_list *own)
{
    const uint64_t page = (uint64_t)getpagesize();
    module_data_list modules = {0};

    array_for_each (range, own)
        range->end = (range->end + page - 1) / page * page;
    array_for_each (mapping, space_mappings(space))
        if (is_profilers(mapping))
            *array_push(own) = (struct range){mapping->start, mapping->end};
    modules_find_data(space, &modules);
    array_for_each (module, &modules)
        if (module->is_measured && is_profilers(module->mapping))
            *array_push(own) = module->range;
    array_free(&modules);
    ranges_tidy(own);
}
