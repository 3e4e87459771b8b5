#include "client/loader/module.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>

#include "client/base/pages.h"
#include "client/loader/module_list.h"
#include "client/loader/notes.h"
#include "common/text.h"

#define DELETED_SUFFIX " (deleted)"

// The loader's list begins with what was loaded at start-up, and that part never changes.
static const struct link_map *executable;
static const struct link_map *last_permanent;

// glibc's `struct dl_find_object`, from 2.35.
struct found_object {
    uint64_t flags;
    uintptr_t start, end;
    const struct link_map *map;
    const void *unwind_table;
    uint64_t reserved[7];
};

int find_object(const void *address, struct found_object *found) __asm__("_dl_find_object")
    __attribute__((weak, visibility("default")));

bool module_find(const void *address, struct loaded_module *module)
{
    struct found_object found;

    if (unlikely(!find_object))
        return module_list_find(address, last_permanent, module);
    if (find_object(address, &found) != 0)
        return false;
    *module = (struct loaded_module){found.start, found.end, found.unwind_table, found.map};
    return true;
}

bool module_is_relocated(const void *address)
{
    struct loaded_module module;

    return module_find(address, &module) &&
           (find_object || module_is_permanent(&module) || !module_list_is_changing());
}

void module_count_as_ours(const void *address)
{
    struct loaded_module module;

    if (module_find(address, &module))
        pages_adopt(module.start, module.end - module.start);
}

void module_note_start_up(bool is_first)
{
    struct loaded_module own;

    if (!module_find(&executable, &own))
        return;
    for (executable = own.map; executable->l_prev;)
        executable = executable->l_prev;

    // The loader's own entry comes before anything that dlopen() adds.
    last_permanent = executable;
    for (const struct link_map *map = executable; map; map = map->l_next)
        if (is_first || (map->l_addr && map->l_addr == getauxval(AT_BASE)))
            last_permanent = map;
}

bool module_is_permanent(const struct loaded_module *module)
{
    for (const struct link_map *map = executable; map; map = map->l_next)
        if (map == module->map || map == last_permanent)
            return map == module->map;
    return false;
}

bool module_is_executable(const struct loaded_module *module)
{
    return module->map == executable;
}

static struct segments find_segments(const struct loaded_module *module)
{
    const ElfW(Ehdr) *header = (const void *)module->start;

    // The loader reports the executable in pieces when it has gaps.
    if (module->map == executable)
        return (struct segments){(const void *)getauxval(AT_PHDR), getauxval(AT_PHNUM)};
    if (!system_can_read(module->start) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr)) > SMALLEST_PAGE)
        return (struct segments){0};
    return (struct segments){(const void *)(module->start + header->e_phoff), header->e_phnum};
}

const void *module_find_note(const struct loaded_module *module, const char *name, uint32_t type,
                             uint32_t *size)
{
    return notes_find(module->map->l_addr, find_segments(module), name, type, size);
}

// The kernel knows the file of a mapping whatever the program has done since it was loaded.
static long read_mapped_path(char *path, struct segments segments, uintptr_t bias)
{
    uintptr_t page_mask = getauxval(AT_PAGESZ) - 1;

    for (size_t i = 0; i < segments.count; i++) {
        const ElfW(Phdr) *segment = &segments.items[i];
        char buffer[64];
        struct text link = TEXT_IN(buffer);
        if (segment->p_type != PT_LOAD)
            continue;

        uintptr_t start = bias + segment->p_vaddr;
        text_add(&link, "/proc/self/map_files/");
        text_add_number(&link, start & ~page_mask, 16);
        text_add(&link, "-");
        text_add_number(&link, (start + segment->p_filesz + page_mask) & ~page_mask, 16);
        long length = system_call(SYS_readlinkat, AT_FDCWD, buffer, path, PATH_MAX - 1);
        if (length > 0)
            return length;
    }
    return 0;
}

static void guess_path(char *buffer, const struct link_map *map)
{
    struct text path = {.buffer = buffer, .size = PATH_MAX};
    const char *name = map == executable ? (const char *)getauxval(AT_EXECFN) : map->l_name;

    if (!name)
        return;
    if (name[0] != '/' && strchr(name, '/') && system_call(SYS_getcwd, buffer, PATH_MAX) > 0) {
        path.length = strlen(buffer);
        text_add(&path, "/");
    }
    text_add(&path, name);
}

bool module_find_path(const struct loaded_module *module, char *path)
{
    const long suffix_length = sizeof DELETED_SUFFIX - 1;
    long length = read_mapped_path(path, find_segments(module), module->map->l_addr);

    if (length == 0)
        guess_path(path, module->map);
    if (length <= suffix_length || strcmp(path + length - suffix_length, DELETED_SUFFIX) != 0)
        return false;
    memset(path + length - suffix_length, 0, (size_t)suffix_length);
    return true;
}
