#include "daemon/attach/gates/slack.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PAGE = sizeof((struct slack_page *)NULL)->bytes,
    ALIGNMENT = 8,
    MAGIC = 0x4b4c5348 /* "HSLK" */
};

struct mark {
    uint32_t magic;
    uint32_t used; // the bytes before it
};

static uint8_t *bytes_at(const struct slack_page *page, uint64_t address)
{
    return (uint8_t *)page->bytes + address % PAGE;
}

static bool has_other_segment(const struct image_module *module, uint64_t start, uint64_t end)
{
    array_for_each (segment, &module->segments)
        if (segment->p_type == PT_LOAD && module->bias + segment->p_vaddr < end &&
            module->bias + segment->p_vaddr + segment->p_memsz > start)
            return true;
    return false;
}

static void add_page(const struct image *image, const struct image_module *module,
                     const Elf64_Phdr *segment, slack_list *slack)
{
    // Code may read a little past the end of a table.
    enum { GAP = 16 };
    uint64_t segment_end = module->bias + segment->p_vaddr + segment->p_memsz;
    uint64_t page_end = (segment_end + PAGE - 1) / PAGE * PAGE;
    const struct mapping *mapping = maps_find(&image->mappings, page_end - 1);
    struct slack_page page = {segment_end + GAP, page_end - sizeof(struct mark)};
    struct mark mark;

    if (page.start >= page.end || !mapping || mapping->is_shared ||
        !(mapping->protection & PROT_READ) || has_other_segment(module, segment_end, page_end) ||
        !image_read(image, page_end - PAGE, page.bytes, PAGE))
        return;

    memcpy(&mark, bytes_at(&page, page.end), sizeof mark);
    bool is_ours = mark.magic == MAGIC && mark.used <= page.end - page.start;
    page.used_from = page.end - (is_ours ? mark.used : 0);
    page.protection = mapping->protection;
    *array_push(slack) = page;
}

// The loader allocates in the slack of its own data.
void slack_find(const struct image *image, slack_list *slack)
{
    array_for_each (module, &image->modules)
        array_for_each (segment, &module->segments)
            if (module->is_permanent && module->first_mapping->inode &&
                segment->p_type == PT_LOAD && !(module == image->loader && segment->p_flags & PF_W))
                add_page(image, module, segment, slack);
}

static uint64_t next_place(const struct slack_page *page, size_t size)
{
    uint64_t address = (page->used_from - size) / ALIGNMENT * ALIGNMENT;
    return address >= page->start ? address : 0;
}

static uint64_t take(struct slack_page *page, uint64_t address, const void *bytes, size_t size)
{
    memset(bytes_at(page, address), 0, page->used_from - address);
    memcpy(bytes_at(page, address), bytes, size);
    if (!page->written_to)
        page->written_to = page->used_from;
    page->used_from = address;
    return address;
}

uint64_t slack_place_code(slack_list *slack, size_t size, slack_writer *write, const void *context)
{
    uint8_t code[PAGE];

    array_for_each (page, slack)
        for (uint64_t at = page->used_from; page->protection & PROT_EXEC && at + size <= page->end;
             at += ALIGNMENT)
            if (write(context, at, code) && memcmp(bytes_at(page, at), code, size) == 0)
                return at;

    array_for_each (page, slack) {
        uint64_t address = page->protection & PROT_EXEC ? next_place(page, size) : 0;
        if (address && write(context, address, code))
            return take(page, address, code, size);
    }
    return 0;
}

uint64_t slack_find_data(const slack_list *slack, size_t size, uint64_t tag)
{
    array_for_each (page, slack)
        for (uint64_t at = page->used_from;
             !(page->protection & PROT_EXEC) && at + size <= page->end; at += ALIGNMENT)
            if (memcmp(bytes_at(page, at), &tag, sizeof tag) == 0)
                return at;
    return 0;
}

uint64_t slack_place_data(slack_list *slack, size_t size, uint64_t tag, bool is_writable)
{
    uint64_t earlier = slack_find_data(slack, size, tag);

    if (earlier)
        return earlier;
    array_for_each (page, slack)
        if (!(page->protection & PROT_EXEC) && (!is_writable || page->protection & PROT_WRITE) &&
            next_place(page, size))
            return take(page, next_place(page, size), &tag, sizeof tag);
    return 0;
}

bool slack_write(const slack_list *slack, int memory)
{
    array_for_each (page, slack) {
        struct mark mark = {MAGIC, (uint32_t)(page->end - page->used_from)};
        size_t size = page->written_to - page->used_from;
        if (page->written_to &&
            (pwrite(memory, bytes_at(page, page->used_from), size, (off_t)page->used_from) !=
                 (ssize_t)size ||
             pwrite(memory, &mark, sizeof mark, (off_t)page->end) != sizeof mark))
            return false;
    }
    return true;
}
