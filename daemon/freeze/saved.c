#include "daemon/freeze/saved.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/process/descriptor.h"
#include "daemon/process/pagemap.h"

#define ENTRY_PRESENT (UINT64_C(1) << 63)
#define ENTRY_SWAPPED (UINT64_C(1) << 62) // or being moved
#define ENTRY_FILE (UINT64_C(1) << 61)    // or shared memory
#define ENTRY_GUARD (UINT64_C(1) << 58)   // which passes for swapped

enum { PAGES_AT_ONCE = 256 };

struct saver {
    struct frozen *frozen;
    const struct image *image;
    int pagemap;
    uint64_t page_size;
    mapping_list mappings;
    const struct mapping *mapping; // that is being saved
};

// Returns room for so many bytes after those that have been kept.
static uint64_t *make_room(struct frozen *frozen, size_t size)
{
    __auto_type words = &frozen->saved_words;
    size_t needed = words->count + size / sizeof *words->items;

    if (needed > words->capacity) {
        words->capacity = needed + needed / 2;
        words->items = memory_resize(words->items, words->capacity, sizeof *words->items);
    }
    return words->items + words->count;
}

void saved_prepare(struct frozen *frozen, const struct fork_facts *facts)
{
    size_t size = facts->private_bytes_to_save + PAGES_AT_ONCE * (size_t)getpagesize();

    if (facts->private_bytes_to_save)
        memset(make_room(frozen, size), 0xff, size);
}

// A range stays within one mapping.
static void keep_page(struct saver *saver, uint64_t address, const uint64_t *words)
{
    struct frozen *frozen = saver->frozen;
    struct saved_memory *last =
        frozen->saved.count ? &frozen->saved.items[frozen->saved.count - 1] : NULL;
    uint64_t *place = frozen->saved_words.items + frozen->saved_words.count;

    if (!last || address == saver->mapping->start || last->address + last->size != address) {
        last = array_push(&frozen->saved);
        *last = (struct saved_memory){address, .is_code = saver->mapping->protection & PROT_EXEC};
    }
    if (place != words)
        memcpy(place, words, saver->page_size);
    frozen->saved_words.count += saver->page_size / sizeof *words;
    last->size += saver->page_size;
}

static bool holds_address(const struct saver *saver, const uint64_t *words)
{
    uint64_t lowest = saver->mappings.items[0].start;

    for (size_t i = 0; i < saver->page_size / sizeof *words; i++)
        if (words[i] >= lowest && !(words[i] >> 56) && maps_find(&saver->mappings, words[i]))
            return true;
    return false;
}

// The first way is twice as fast. But it reads only what the process may read, and would unshare a
// page that the copy has too.
static bool read_run(const struct saver *saver, uint64_t start, void *bytes, uint64_t size)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address is the other process's
    struct iovec own = {bytes, size}, its = {(void *)start, size};

    return ((saver->mapping->is_shared || !saver->mapping->inode) &&
            process_vm_readv(saver->image->pid, &own, 1, &its, 1, 0) == (ssize_t)size) ||
           image_read(saver->image, start, bytes, size);
}

static bool save_run(struct saver *saver, bool is_shared, uint64_t start, uint64_t size)
{
    uint64_t *run = make_room(saver->frozen, size);

    if (!read_run(saver, start, run, size))
        return false;
    for (uint64_t at = 0; at < size; at += saver->page_size) {
        const uint64_t *words = run + at / sizeof *words;
        if (!is_shared || holds_address(saver, words))
            keep_page(saver, start + at, words);
    }
    return true;
}

static bool is_wanted(uint64_t entry, bool is_shared)
{
    return entry & (ENTRY_PRESENT | ENTRY_SWAPPED) && !(entry & ENTRY_GUARD) &&
           is_shared == !!(entry & ENTRY_FILE);
}

static bool save_range(struct saver *saver, bool is_shared, uint64_t start, uint64_t end)
{
    uint64_t entries[PAGES_AT_ONCE], page = saver->page_size;

    for (uint64_t count; start < end; start += count * page) {
        count = MIN((end - start) / page, PAGES_AT_ONCE);
        size_t size = count * sizeof *entries;
        if (pread(saver->pagemap, entries, size, (off_t)(start / page * sizeof *entries)) !=
            (ssize_t)size)
            return false;

        for (uint64_t first = 0, i = 0; i <= count; i++) {
            if (i < count && is_wanted(entries[i], is_shared))
                continue;
            if (i > first && !save_run(saver, is_shared, start + first * page, (i - first) * page))
                return false;
            first = i + 1;
        }
    }
    return true;
}

// A page that is only partly ignored is saved.
static bool save_mapping(struct saver *saver, const struct mapping *mapping,
                         const range_list *ignored)
{
    uint64_t start = mapping->start, from = start, page = saver->page_size;

    saver->mapping = mapping;
    for (const struct range *gap;
         ignored && (gap = ranges_find_overlap(ignored, from, mapping->end)); from = gap->end) {
        uint64_t end = MAX(start, roundup(gap->start, page));
        if (!save_range(saver, mapping->is_shared, start, end))
            return false;
        start = MAX(end, gap->end / page * page);
    }
    return save_range(saver, mapping->is_shared, start, mapping->end);
}

static bool must_save(const struct mapping *mapping, const mapping_list *copied,
                      const struct fork_facts *facts)
{
    if (maps_is_device(mapping) ||
        ranges_find_overlap(&facts->devices, mapping->start, mapping->end))
        return false;
    if (mapping->is_shared)
        return mapping->protection & PROT_WRITE;
    if (ranges_find_overlap(&facts->unreliable, mapping->start, mapping->end))
        return true;

    // A bare reservation may be vast, and its pagemap slow to read.
    return !maps_find(copied, mapping->start) &&
           (mapping->protection != PROT_NONE ||
            ranges_find_overlap(&facts->populated, mapping->start, mapping->end));
}

int saved_take(struct frozen *frozen, const struct image *image, const struct fork_facts *facts,
               const range_list *ignored, struct error *error)
{
    struct saver saver = {frozen, image, pagemap_open(image->pid), (uint64_t)getpagesize()};
    mapping_list copied = {0};
    int result = 0;

    if (saver.pagemap < 0 || maps_read(image->pid, &saver.mappings) < 0 || !saver.mappings.count ||
        maps_read(frozen->holder, &copied) < 0)
        result = error_set(error, EIO, "its mappings could not be read; try again");

    array_for_each (mapping, &saver.mappings)
        if (result == 0 && must_save(mapping, &copied, facts) &&
            !save_mapping(&saver, mapping, ignored))
            result = error_set(error, EIO,
                               "its memory at %#llx, which may hold pointers, cannot be read",
                               (unsigned long long)mapping->start);

    const uint64_t *words = frozen->saved_words.items;
    array_for_each (saved, &frozen->saved) {
        saved->words = words;
        words += saved->size / sizeof *words;
    }
    maps_free(&copied);
    maps_free(&saver.mappings);
    descriptor_close(saver.pagemap);
    return result;
}

int saved_check(const struct frozen *frozen, const struct fork_facts *facts, struct error *error)
{
    struct fork_facts actual;
    int result = smaps_read(frozen->holder, &actual, error);

    array_for_each (range, &actual.unreliable)
        if (result == 0 && !ranges_find_overlap(&facts->unreliable, range->start, range->end))
            result =
                error_set(error, EBUSY, "it had just mapped memory that a fork wipes; try again");
    smaps_free(&actual);
    return result;
}
