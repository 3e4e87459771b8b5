#include "daemon/inspect/space.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/inspect/pace.h"
#include "daemon/inspect/residency.h"
#include "daemon/process/process.h"
#include "daemon/process/thread_list.h"

struct space {
    // Both keep to the address space that they were opened on, whatever becomes of the pid.
    int pagemap; // -1 in an image
    int memory;  // or -1

    unsigned page_shift;
    mapping_list mappings;
    struct residency residency;
    range_list devices;
    bool is_running; // so that a read may hold it up
    struct pace pace;
};

static struct space *space_new(int pagemap, int memory)
{
    struct space *space = memory_zeroed(1, sizeof *space);

    space->pagemap = pagemap;
    space->memory = memory;
    space->page_shift = (unsigned)__builtin_ctz((unsigned)getpagesize());
    return space;
}

static bool has_address_space(int pagemap)
{
    uint64_t entry;

    return pread(pagemap, &entry, sizeof entry, 0) == sizeof entry;
}

static int open_pagemap(pid_t thread)
{
    int pagemap = process_open(thread, "pagemap", O_RDONLY);

    if (pagemap < 0)
        return errno == ENOENT ? -ESRCH : -errno;
    if (has_address_space(pagemap))
        return pagemap;
    close(pagemap);
    return -ESRCH;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

// To read one of these may run a driver's code.
static bool is_device(const struct mapping *mapping)
{
    const char *name = mapping->name;

    if (starts_with(name, "/dev/"))
        return !starts_with(name, "/dev/zero") && !starts_with(name, "/dev/shm/");
    return starts_with(name, "anon_inode:") || starts_with(name, "/sys/") ||
           starts_with(name, "/dmabuf:");
}

static int explain(pid_t pid, int code, struct error *error)
{
    if (code == ESRCH || code == ENOENT)
        return error_set(error, ESRCH, "cannot read the memory of %d: it has ended or has none",
                         pid);
    if (code == EACCES || code == EPERM)
        return error_set(error, EACCES,
                         "cannot read the mappings of %d: %m; try as its user, or with sudo", pid);
    return error_set(error, code, "cannot read the mappings of %d: %m%s", pid,
                     code == EMFILE ? "; raise 'ulimit -n'" : "");
}

static int open_space(struct space **opened, pid_t pid, bool wants_written, struct error *error)
{
    pid_t thread = thread_list_oldest(pid);
    int pagemap = open_pagemap(thread);

    *opened = NULL;
    if (pagemap < 0)
        return explain(pid, -pagemap, error);

    // Not process_vm_readv(), which pins pages, and so copies those that are shared since a fork.
    int memory = process_open(thread, "mem", O_RDONLY);
    if (memory < 0 && errno == EMFILE) {
        close(pagemap);
        return explain(pid, EMFILE, error);
    }
    struct space *space = space_new(pagemap, memory);
    space->is_running = !wants_written;
    int result = maps_read(thread, &space->mappings);
    struct residency_source source = {thread, pagemap, space->memory, &space->mappings,
                                      wants_written};
    if (result == 0)
        residency_read(&source, &space->residency);
    if (result < 0 || !space_is_current(space)) {
        space_close(space);
        return explain(pid, result < 0 ? -result : ESRCH, error);
    }

    array_for_each (mapping, &space->mappings)
        if (is_device(mapping))
            *array_push(&space->devices) = (struct range){mapping->start, mapping->end};
    *opened = space;
    return 0;
}

int space_open(struct space **space, pid_t pid, struct error *error)
{
    return open_space(space, pid, false, error);
}

int space_open_written(struct space **space, pid_t pid, struct error *error)
{
    return open_space(space, pid, true, error);
}

struct space *space_open_image(int file, mapping_list mappings)
{
    struct space *space = space_new(-1, file);
    uint64_t page_size = UINT64_C(1) << space->page_shift;

    space->mappings = mappings;
    array_for_each (mapping, &mappings) {
        // A failed seek gives -1, which lies beyond every mapping.
        for (uint64_t at = mapping->start;
             (at = (uint64_t)lseek(file, (off_t)at, SEEK_DATA)) < mapping->end;) {
            uint64_t hole = (uint64_t)lseek(file, (off_t)at, SEEK_HOLE);
            for (; at < MIN(hole, mapping->end); at += page_size)
                page_set_add(&space->residency.resident, at >> space->page_shift);
        }
    }
    page_set_finish(&space->residency.resident);
    return space;
}

void space_close(struct space *space)
{
    if (!space)
        return;
    if (space->pagemap >= 0)
        close(space->pagemap);
    if (space->memory >= 0)
        close(space->memory);
    maps_free(&space->mappings);
    residency_free(&space->residency);
    array_free(&space->devices);
    free(space);
}

const mapping_list *space_mappings(const struct space *space)
{
    return &space->mappings;
}

bool space_is_readable(const struct space *space)
{
    return space->memory >= 0;
}

bool space_is_current(const struct space *space)
{
    return space->pagemap < 0 || has_address_space(space->pagemap);
}

static uint64_t bytes_below(const struct space *space, const page_set *set, uint64_t address)
{
    uint64_t page = address >> space->page_shift;
    bool is_member;
    uint64_t rank = page_set_rank(set, page, &is_member);

    return (rank << space->page_shift) + (is_member ? address - (page << space->page_shift) : 0);
}

static uint64_t bytes_within(const struct space *space, const page_set *set, uint64_t start,
                             uint64_t end)
{
    return start < end ? bytes_below(space, set, end) - bytes_below(space, set, start) : 0;
}

uint64_t space_resident(const struct space *space, uint64_t start, uint64_t end)
{
    return bytes_within(space, &space->residency.resident, start, end);
}

uint64_t space_missed(const struct space *space)
{
    return space->residency.missed;
}

uint64_t space_shared(const struct space *space, uint64_t start, uint64_t end)
{
    return bytes_within(space, &space->residency.shared, start, end);
}

static uint64_t next_byte(const struct space *space, uint64_t start, uint64_t end,
                          uint64_t next_page(const page_set *, uint64_t, uint64_t))
{
    if (start >= end)
        return end;
    uint64_t end_page = ((end - 1) >> space->page_shift) + 1;
    uint64_t page = next_page(&space->residency.resident, start >> space->page_shift, end_page);
    return page == end_page ? end : MAX(start, page << space->page_shift);
}

uint64_t space_next_resident(const struct space *space, uint64_t start, uint64_t end)
{
    return next_byte(space, start, end, page_set_next);
}

uint64_t space_next_absent(const struct space *space, uint64_t start, uint64_t end)
{
    return next_byte(space, start, end, page_set_next_absent);
}

// Reads resident bytes from `start` on, and returns how many.
static size_t read_run(struct space *space, uint64_t start, uint64_t end, uint8_t *bytes)
{
    array_for_each (device, &space->devices)
        if (device->end > start)
            end = MIN(end, MAX(device->start, start));

    if (space->is_running)
        pace_add(&space->pace, 1000 + (end - start) / 2);
    ssize_t got = pread(space->memory, bytes, end - start, (off_t)start);
    return got > 0 ? (size_t)got : 0;
}

bool space_read(struct space *space, uint64_t address, void *bytes, size_t size)
{
    uint64_t end = address + size;
    bool is_whole = true;

    if (end < address || space->memory < 0) {
        memset(bytes, 0, size);
        return false;
    }
    for (uint64_t at = address, count; at < end; at += count) {
        uint8_t *to = (uint8_t *)bytes + (at - address);
        uint64_t run_end = space_next_absent(space, at, end);
        if (run_end > at && (count = read_run(space, at, run_end, to)))
            continue;

        // The page is absent, or has been unmapped since.
        uint64_t page_end = at | ((UINT64_C(1) << space->page_shift) - 1);
        count = space_next_resident(space, MIN(page_end, end - 1) + 1, end) - at;
        memset(to, 0, count);
        is_whole = false;
    }
    return is_whole;
}
