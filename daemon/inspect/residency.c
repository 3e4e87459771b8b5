// Pagemap has an entry for each page, which says whether it is present and whether anyone else maps
// it. Reading entries costs as much for empty address space as for full, and they do not tell the
// zero page, which is present but is not in the RSS, from a page shared since a fork. PAGEMAP_SCAN
// solves both. Without it, the process's RSS says when to stop looking, and how many pages too many
// were found.
#include "daemon/inspect/residency.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/inspect/pace.h"
#include "daemon/process/status.h"

#define ENTRY_PRESENT (UINT64_C(1) << 63)
#define ENTRY_SWAPPED (UINT64_C(1) << 62)
#define ENTRY_FILE (UINT64_C(1) << 61) // or shared memory
#define ENTRY_EXCLUSIVE (UINT64_C(1) << 56)
#define GIB (UINT64_C(1) << 30)

// PAGEMAP_SCAN's interface, for headers older than it.
struct scan_run {
    uint64_t start, end, categories;
};

struct scan {
    uint64_t size, flags, start, end, walk_end, runs, run_count, most_pages;
    uint64_t inverted, required, any_of, returned;
};

_Static_assert(sizeof(struct scan) == 96, "the kernel's struct pm_scan_arg");
#define SCAN_PAGEMAP _IOWR('f', 16, struct scan)
enum { SCAN_PRESENT = 1 << 3, SCAN_SWAPPED = 1 << 4, SCAN_ZERO_PAGE = 1 << 5 };

enum { PAGES_AT_ONCE = 2048 };

struct reader {
    const struct residency_source *source;
    struct residency *residency;
    uint64_t page_size;
    uint64_t rss;              // in pages
    uint64_t page_table_bytes; // the process's
    ARRAY(dev_t) hugetlb_devices;

    struct pace pace;
    uint64_t found;
    page_set doubtful; // of those found, the ones that may be the zero page
    uint64_t doubtful_count;

    uint64_t first_entry, entry_count;
    uint64_t entries[PAGES_AT_ONCE];
};

// The kernel has a hidden file system for each size of huge page, and more may be mounted.
static void find_hugetlb_devices(struct reader *reader)
{
    enum { SMALLEST_SHIFT = 16, LARGEST_SHIFT = 34, SIZE_FIELD = 26 };
    char *mounts = status_read(AT_FDCWD, "/proc/%d/mountinfo", reader->source->pid);
    unsigned major, minor;
    struct stat file;

    for (unsigned shift = SMALLEST_SHIFT; shift <= LARGEST_SHIFT; shift++) {
        int fd = memfd_create("", MFD_CLOEXEC | MFD_HUGETLB | shift << SIZE_FIELD);
        if (fd < 0)
            continue;
        if (fstat(fd, &file) == 0)
            *array_push(&reader->hugetlb_devices) = file.st_dev;
        close(fd);
    }

    for (char *rest = mounts, *line; (line = strsep(&rest, "\n"));)
        // NOLINTNEXTLINE(cert-err34-c): the kernel writes these numbers
        if (strstr(line, " - hugetlbfs ") && sscanf(line, "%*u %*u %u:%u", &major, &minor) == 2)
            *array_push(&reader->hugetlb_devices) = makedev(major, minor);
    free(mounts);
}

static struct reader *reader_open(const struct residency_source *source,
                                  struct residency *residency)
{
    struct reader *reader = memory_zeroed(1, sizeof *reader);
    char *status = status_read(AT_FDCWD, "/proc/%d/status", source->pid);

    reader->source = source;
    reader->residency = residency;
    reader->page_size = (uint64_t)getpagesize();
    reader->rss = (uint64_t)MAX(status_number(status, "VmRSS", 0), 0) * 1024 / reader->page_size;
    reader->page_table_bytes = (uint64_t)MAX(status_number(status, "VmPTE", 0), 0) * 1024;
    if (status_number(status, "HugetlbPages", 0) > 0)
        find_hugetlb_devices(reader);
    free(status);
    return reader;
}

// A file is a module if some of it is code.
static void add_headers(const struct reader *reader)
{
    const struct mapping *first = NULL;

    array_for_each (mapping, reader->source->mappings) {
        if (mapping->inode && !mapping->offset && !mapping->is_shared)
            first = mapping;
        if (first && mapping->inode == first->inode && mapping->protection & PROT_EXEC)
            page_set_add(&reader->residency->resident, first->start / reader->page_size);
    }
}

static void reader_close(struct reader *reader)
{
    if (reader->source->wants_written)
        add_headers(reader);
    page_set_finish(&reader->residency->resident);
    page_set_finish(&reader->residency->shared);
    array_free(&reader->hugetlb_devices);
    array_free(&reader->doubtful);
    free(reader);
}

// Pagemap itself leaves out mappings of bare frames, such as [vvar] and most devices'.
static bool counts_in_rss(const struct reader *reader, const struct mapping *mapping)
{
    array_for_each (device, &reader->hugetlb_devices)
        if (mapping->device == *device && !reader->source->wants_written)
            return false;
    return strcmp(mapping->name, "[vsyscall]") != 0;
}

// It reads ahead as far as `end`. False if the process has gone.
static bool load_entries(struct reader *reader, uint64_t page, uint64_t end)
{
    const size_t size = sizeof *reader->entries;

    if (page - reader->first_entry < reader->entry_count)
        return true;
    if (!reader->source->wants_written)
        pace_add(&reader->pace, 1000 + 20 * MIN(end - page, PAGES_AT_ONCE));
    ssize_t got = pread(reader->source->pagemap, reader->entries,
                        MIN(end - page, PAGES_AT_ONCE) * size, (off_t)(page * size));
    reader->first_entry = page;
    reader->entry_count = got > 0 ? (size_t)got / size : 0;
    return reader->entry_count;
}

static bool is_wanted(const struct reader *reader, const struct mapping *mapping, uint64_t entry)
{
    // What is shared and yet belongs to no file is a device's frame.
    if (mapping->is_shared && !(entry & ENTRY_FILE))
        return false;
    if (!reader->source->wants_written)
        return entry & ENTRY_PRESENT;
    if (mapping->is_shared)
        return entry & (ENTRY_PRESENT | ENTRY_SWAPPED) && mapping->protection & PROT_WRITE;
    return entry & (ENTRY_PRESENT | ENTRY_SWAPPED) && !(entry & ENTRY_FILE);
}

// Returns the page's entry, which must be loaded; or 0 if the page does not count.
static uint64_t add_page(struct reader *reader, const struct mapping *mapping, uint64_t page)
{
    uint64_t entry = reader->entries[page - reader->first_entry];

    if (!is_wanted(reader, mapping, entry))
        return 0;
    reader->found++;
    page_set_add(&reader->residency->resident, page);
    if (!(entry & ENTRY_EXCLUSIVE))
        page_set_add(&reader->residency->shared, page);
    return entry;
}

static void add_runs(struct reader *reader, const struct mapping *mapping,
                     const struct scan_run *runs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        // One read serves the runs that lie close together.
        uint64_t reach = runs[i].end;
        for (size_t j = i + 1; j < count && runs[j].start - reach < 64 * reader->page_size; j++)
            reach = runs[j].end;

        uint64_t page = runs[i].start / reader->page_size, end = runs[i].end / reader->page_size;
        if (!(runs[i].categories & SCAN_ZERO_PAGE))
            for (; page < end && load_entries(reader, page, reach / reader->page_size); page++)
                add_page(reader, mapping, page);
    }
}

static bool scan_mapping(struct reader *reader, const struct mapping *mapping)
{
    // A scan holds the lock through empty page tables too. Where there are many, it is kept short.
    uint64_t stride = reader->page_table_bytes > 2 << 20 ? GIB / 2 : UINT64_MAX;
    struct scan_run runs[64] = {0};

    for (uint64_t at = mapping->start; at < mapping->end;) {
        struct scan scan = {
            .size = sizeof scan,
            .start = at,
            .end = at + MIN(mapping->end - at, stride),
            .runs = (uintptr_t)runs,
            .run_count = COUNT_OF(runs),
            .most_pages = PAGES_AT_ONCE,
            .any_of = SCAN_PRESENT | (reader->source->wants_written ? SCAN_SWAPPED : 0),
            .returned = SCAN_PRESENT | SCAN_ZERO_PAGE,
        };
        int count = ioctl(reader->source->pagemap, SCAN_PAGEMAP, &scan);
        if (count < 0 || scan.walk_end <= at)
            return false;
        add_runs(reader, mapping, runs, (size_t)count);
        at = MAX(scan.walk_end, count ? runs[count - 1].end : 0);
    }
    return true;
}

void residency_read(const struct residency_source *source, struct residency *residency)
{
    struct reader *reader = reader_open(source, residency);
    bool can_scan = true;

    array_for_each (mapping, source->mappings)
        if (can_scan && counts_in_rss(reader, mapping))
            can_scan = scan_mapping(reader, mapping);
    reader_close(reader);

    if (!can_scan) {
        residency_free(residency);
        residency_read_plainly(source, residency);
    }
}

// The kernel's count is itself a little out, since each thread or processor adds to it in batches.
static uint64_t rss_error(const struct reader *reader)
{
    return reader->rss / 256;
}

// Whether the pages found so far leave none for this mapping to have. Doubtful ones are trusted
// only against a mapping that cannot be touched, which is nearly always a bare reservation.
static bool is_all_found(const struct reader *reader, const struct mapping *mapping)
{
    uint64_t distrusted = mapping->protection == PROT_NONE ? 0 : reader->doubtful_count;

    return !reader->source->wants_written &&
           reader->found - distrusted + rss_error(reader) >= reader->rss;
}

// False if the budget, which is in pages, ran out.
static bool read_mapping(struct reader *reader, const struct mapping *mapping, uint64_t *budget)
{
    uint64_t page = mapping->start / reader->page_size, end = mapping->end / reader->page_size;
    bool is_vast = mapping->end - mapping->start > GIB;

    while (page < end && load_entries(reader, page, end)) {
        uint64_t count = reader->entry_count, found_before = reader->found;
        for (; page < reader->first_entry + count; page++) {
            uint64_t entry = add_page(reader, mapping, page);
            // The huge zero page passes for a file's.
            if (entry && !(entry & ENTRY_EXCLUSIVE) && (!(entry & ENTRY_FILE) || !mapping->inode)) {
                page_set_add(&reader->doubtful, page);
                reader->doubtful_count++;
            }
        }
        if (is_vast && reader->found == found_before && is_all_found(reader, mapping))
            break;
        if (*budget < count)
            return false;
        *budget -= count;
    }
    return true;
}

static bool is_blank(const struct reader *reader, uint64_t page, uint8_t *bytes)
{
    size_t size = reader->page_size;

    return pread(reader->source->memory, bytes, size, (off_t)(page * size)) == (ssize_t)size &&
           !bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0;
}

// With no right to the bytes, the doubtful pages are all alike, and the first ones go.
static void drop_zero_pages(struct reader *reader)
{
    struct residency *residency = reader->residency;
    uint8_t *bytes = memory_zeroed(1, reader->page_size);

    page_set_finish(&reader->doubtful);
    page_set_finish(&residency->resident);
    page_set_finish(&residency->shared);
    for (uint64_t page = 0; reader->found > reader->rss; page++) {
        page = page_set_next(&reader->doubtful, page, UINT64_MAX);
        if (page == UINT64_MAX)
            break;
        if (reader->source->memory < 0 || is_blank(reader, page, bytes)) {
            page_set_remove(&residency->resident, page);
            page_set_remove(&residency->shared, page);
            reader->found--;
        }
    }
    free(bytes);
}

// Those that are likeliest to repay the reading come first.
static int compare_promise(const void *left, const void *right)
{
    const struct mapping *a = left, *b = right;
    int order = (a->protection == PROT_NONE) - (b->protection == PROT_NONE);
    uint64_t a_size = a->end - a->start, b_size = b->end - b->start;

    return order ? order : (a_size > b_size) - (a_size < b_size);
}

void residency_read_plainly(const struct residency_source *source, struct residency *residency)
{
    struct reader *reader = reader_open(source, residency);
    uint64_t budget = 128 * GIB / reader->page_size + 32 * reader->rss;
    bool is_complete = true;
    mapping_list order = {0};

    array_for_each (mapping, source->mappings)
        if (counts_in_rss(reader, mapping))
            *array_push(&order) = *mapping;
    if (order.count)
        qsort(order.items, order.count, sizeof *order.items, compare_promise);
    array_for_each (mapping, &order) {
        reader->entry_count = 0;
        is_complete = is_complete && read_mapping(reader, mapping, &budget);
    }
    array_free(&order);

    if (reader->found > reader->rss + rss_error(reader) && !source->wants_written)
        drop_zero_pages(reader);
    if (!is_complete && reader->found < reader->rss)
        residency->missed = (reader->rss - reader->found) * reader->page_size;
    else if (!is_complete && source->wants_written)
        residency->missed = reader->page_size;
    reader_close(reader);
}

void residency_free(struct residency *residency)
{
    array_free(&residency->resident);
    array_free(&residency->shared);
    residency->missed = 0;
}
