#include "client/unwind/modules.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "client/core/core.h"
#include "client/core/journal.h"
#include "client/unwind/notes.h"
#include "common/text.h"

#define DELETED_SUFFIX " (deleted)"

enum { BUCKETS = 256, MODULES_PER_MAPPING = 128, FINGERPRINT_FUNCTIONS = 32 };

const struct module GENERATED_CODE;

// A module is released into its bucket when it is complete, and acquired by modules_find().
static const struct module *_Atomic buckets[BUCKETS];
static struct module *spare;
static uint32_t count;

// The loader's list begins with what was loaded at start-up, and that part never changes.
static const struct link_map *executable;
static const struct link_map *last_permanent;
static const struct link_map *own_library;

void modules_start(bool all_are_permanent)
{
    struct dl_find_object found;

    if (_dl_find_object(&count, &found) != 0)
        return;
    for (executable = found.dlfo_link_map; executable->l_prev;)
        executable = executable->l_prev;
    if (shim_start)
        own_library = found.dlfo_link_map;

    // The loader's own entry comes before anything that dlopen() adds.
    last_permanent = executable;
    for (const struct link_map *map = executable; map; map = map->l_next)
        if (all_are_permanent || (map->l_addr && map->l_addr == getauxval(AT_BASE)))
            last_permanent = map;
}

static bool is_permanent(const struct link_map *wanted)
{
    for (const struct link_map *map = executable; map; map = map->l_next)
        if (map == wanted || map == last_permanent)
            return map == wanted;
    return false;
}

static uint64_t mix_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
    return hash;
}

// The module's name, and where its first functions begin.
static uint64_t fingerprint(const struct dl_find_object *found)
{
    const char *name = found->dlfo_link_map->l_name;
    const uint32_t *table = found->dlfo_eh_frame;
    uint64_t hash = mix_bytes(1, name, strlen(name));

    if (!table)
        return hash;
    uint32_t functions = table[2] < FINGERPRINT_FUNCTIONS ? table[2] : FINGERPRINT_FUNCTIONS;
    return mix_bytes(hash, table, (3 + 2 * (size_t)functions) * sizeof *table);
}

static bool is_same(const struct module *module, const struct dl_find_object *found)
{
    if (module->start != (uintptr_t)found->dlfo_map_start ||
        module->end != (uintptr_t)found->dlfo_map_end ||
        module->unwind_table != found->dlfo_eh_frame)
        return false;
    if (module->is_permanent)
        return true;
    if (module->build_id_address)
        return memcmp(module->build_id_address, module->build_id, module->build_id_size) == 0;
    return module->fingerprint == fingerprint(found);
}

static const struct module *_Atomic *bucket_of(const struct dl_find_object *found)
{
    return &buckets[(uintptr_t)found->dlfo_map_start / SMALLEST_PAGE % BUCKETS];
}

const struct module *modules_find(uintptr_t address)
{
    struct dl_find_object found;

    if (_dl_find_object((void *)address, &found) != 0)
        return &GENERATED_CODE;

    const struct module *module = atomic_load_explicit(bucket_of(&found), memory_order_acquire);
    while (module && !is_same(module, &found))
        module = module->next;
    return module;
}

struct segments {
    const ElfW(Phdr) * items;
    size_t count;
};

static struct segments find_segments(const struct dl_find_object *found)
{
    const ElfW(Ehdr) *header = found->dlfo_map_start;

    // The loader reports the executable in pieces when it has gaps.
    if (found->dlfo_link_map == executable)
        return (struct segments){(const void *)getauxval(AT_PHDR), getauxval(AT_PHNUM)};
    if (!system_can_read((uintptr_t)header) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr)) > SMALLEST_PAGE)
        return (struct segments){0};
    return (struct segments){(const void *)((const char *)header + header->e_phoff),
                             header->e_phnum};
}

static bool is_adapter(struct segments segments, uintptr_t bias)
{
    for (size_t i = 0; i < segments.count; i++)
        if (notes_find(bias, &segments.items[i], OWN_NOTE_NAME, NOTE_ADAPTER, &(uint32_t){0}))
            return true;
    return false;
}

static void read_build_id(struct module *module, struct segments segments, uintptr_t bias)
{
    for (size_t i = 0; i < segments.count; i++) {
        uint32_t size;
        const uint8_t *id = notes_find(bias, &segments.items[i], "GNU", NT_GNU_BUILD_ID, &size);
        if (!id || size == 0 || size > sizeof module->build_id)
            continue;

        memcpy(module->build_id, id, size);
        module->build_id_size = size;
        if ((uintptr_t)id - module->start <= SMALLEST_PAGE - size)
            module->build_id_address = id;
        return;
    }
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

// Returns whether the file has been deleted. `path` is zeroed, and stays so past the name's end.
static bool find_path(char *path, struct segments segments, const struct link_map *map)
{
    const long suffix_length = sizeof DELETED_SUFFIX - 1;
    long length = read_mapped_path(path, segments, map->l_addr);

    if (length == 0)
        guess_path(path, map);
    if (length <= suffix_length || strcmp(path + length - suffix_length, DELETED_SUFFIX) != 0)
        return false;
    memset(path + length - suffix_length, 0, (size_t)suffix_length);
    return true;
}

static void describe(struct module *module, struct record_module *record,
                     const struct dl_find_object *found)
{
    const struct link_map *map = found->dlfo_link_map;
    struct segments segments = find_segments(found);

    module->start = record->start = (uintptr_t)found->dlfo_map_start;
    module->end = record->end = (uintptr_t)found->dlfo_map_end;
    module->unwind_table = found->dlfo_eh_frame;
    module->is_permanent = is_permanent(map);
    module->fingerprint = fingerprint(found);
    read_build_id(module, segments, map->l_addr);
    module->is_deleted = find_path(record->path, segments, map);

    record->header = record_header_for(RECORD_MODULE, sizeof *record + strlen(record->path) + 1);
    record->header.flags =
        (map == executable ? MODULE_EXECUTABLE : 0) | (module->is_deleted ? MODULE_DELETED : 0) |
        (map == own_library || is_adapter(segments, map->l_addr) ? MODULE_OURS : 0);
    record->bias = map->l_addr;
    record->build_id_size = module->build_id_size;
    memcpy(record->build_id, module->build_id, sizeof record->build_id);

    // The file may be replaced before the daemon opens it.
    struct stat file = {0};
    if (!module->build_id_size &&
        system_call(SYS_newfstatat, AT_FDCWD, record->path, &file, 0) == 0)
        record->inode = file.st_ino;
}

const struct module *modules_add(uintptr_t address)
{
    const struct module *known = modules_find(address);
    struct dl_find_object found;

    if (known || _dl_find_object((void *)address, &found) != 0)
        return known;

    struct record_module *record = journal_reserve(JOURNAL_MODULES, sizeof *record + PATH_MAX);
    if (record && count % MODULES_PER_MAPPING == 0)
        spare = pages_map(MODULES_PER_MAPPING * sizeof *spare);
    if (!record || !spare)
        return NULL;

    struct module *module = spare++;
    describe(module, record, &found);

    module->number = count = journal_commit(JOURNAL_MODULES, &record->header);
    module->next = atomic_load_explicit(bucket_of(&found), memory_order_relaxed);
    atomic_store_explicit(bucket_of(&found), module, memory_order_release);
    return module;
}
