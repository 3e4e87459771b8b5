#include "client/loader/code.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "client/base/pages.h"

enum { REACH = 1 << 30, ALIGNMENT = 16, REMEMBERED_PAGES = 4 };

// The next free byte in each of the latest pages. Executables and libraries lie far apart.
static uintptr_t free_room[REMEMBERED_PAGES];
static unsigned page_count;

static bool is_near(const struct loaded_module *module, uintptr_t address)
{
    return address + REACH > module->start && address < module->end + REACH;
}

static uintptr_t try_page(const struct loaded_module *module, uintptr_t hint)
{
    void *page = pages_map_code(hint);

    if (page && is_near(module, (uintptr_t)page))
        return (uintptr_t)page;
    pages_unmap(page, SMALLEST_PAGE);
    return 0;
}

// What follows the executable is left for brk().
static uintptr_t map_near(const struct loaded_module *module)
{
    bool is_executable = module_is_executable(module);
    uintptr_t page = is_executable ? 0 : try_page(module, 0);

    for (uintptr_t distance = SMALLEST_PAGE; !page && distance < REACH; distance *= 2) {
        if (distance < module->start)
            page = try_page(module, module->start - distance);
        if (!page && !is_executable)
            page = try_page(module, module->end + distance);
    }
    return page;
}

uintptr_t code_reserve(const struct loaded_module *module, size_t size)
{
    uintptr_t *room = NULL;

    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    for (uintptr_t *each = free_room; each < free_room + REMEMBERED_PAGES; each++)
        if (*each && is_near(module, *each) && *each % SMALLEST_PAGE + size < SMALLEST_PAGE)
            room = each;
    if (!room) {
        room = &free_room[page_count++ % REMEMBERED_PAGES];
        *room = map_near(module);
    }

    uintptr_t address = *room;
    *room += address ? size : 0;
    return address;
}

static bool write_unprotected(uintptr_t address, const void *bytes, size_t size)
{
    uintptr_t page = address & ~(SMALLEST_PAGE - 1);

    if (!system_begin(NEEDED_TO_UNPROTECT_CODE))
        return false;
    bool is_writable =
        system_call(SYS_mprotect, page, SMALLEST_PAGE, PROT_READ | PROT_WRITE | PROT_EXEC) == 0;
    if (is_writable) {
        if (size == sizeof(uint64_t)) // one store, though it is not aligned
            __asm__ volatile("mov %1, %0"
                             : "=m"(*(char(*)[8])address)
                             : "r"(*(const uint64_t *)bytes));
        else
            memcpy((void *)address, bytes, size);
        kernel_call(SYS_mprotect, page, SMALLEST_PAGE, PROT_READ | PROT_EXEC);
    }
    system_end();
    return is_writable;
}

static bool write_through_proc(uintptr_t address, const void *bytes, size_t size)
{
    if (!system_begin(NEEDED_TO_WRITE_THROUGH_PROC))
        return false;

    long memory = system_call(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_WRONLY | O_CLOEXEC);
    bool is_written =
        memory >= 0 && system_call(SYS_pwrite64, memory, bytes, size, address) == (long)size;
    if (memory >= 0)
        kernel_call(SYS_close, memory);
    system_end();
    return is_written;
}

bool code_write(uintptr_t address, const void *bytes, size_t size)
{
    return write_unprotected(address, bytes, size) || write_through_proc(address, bytes, size);
}

bool code_change(const struct code_word *change, bool is_undone)
{
    uint64_t word;

    memcpy(&word, (const void *)change->address, sizeof word);
    if (!code_word_apply(change, is_undone, &word))
        return is_undone;
    return code_write(change->address, &word, sizeof word);
}
