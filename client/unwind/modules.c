#include "client/unwind/modules.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "client/base/pages.h"
#include "client/loader/module.h"
#include "client/loader/notes.h"
#include "client/stream/journal.h"

enum { BUCKETS = 256, MODULES_PER_MAPPING = 128, FINGERPRINT_FUNCTIONS = 32 };

const struct module GENERATED_CODE;

// A module is released into its bucket when it is complete, and acquired by modules_find().
static const struct module *_Atomic buckets[BUCKETS];
static struct module *spare;
static uint32_t count;

static uint64_t mix_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
    return hash;
}

// Bytes 2 and 3 of an .eh_frame_hdr that has a count of 32 bits, and then pairs of such offsets.
enum { SEARCH_TABLE_ENCODINGS = 0x3b03 };

// The module's name, and where its first functions begin.
static uint64_t fingerprint(const struct loaded_module *found)
{
    const char *name = found->map->l_name;
    const uint32_t *table = found->unwind_table;
    uint64_t hash = mix_bytes(1, name, strlen(name));

    if (!table || (table[0] >> 16) != SEARCH_TABLE_ENCODINGS)
        return hash;
    uint32_t functions = table[2] < FINGERPRINT_FUNCTIONS ? table[2] : FINGERPRINT_FUNCTIONS;
    return mix_bytes(hash, table, (3 + 2 * (size_t)functions) * sizeof *table);
}

static bool is_same(const struct module *module, const struct loaded_module *found)
{
    if (module->start != found->start || module->end != found->end ||
        module->unwind_table != found->unwind_table)
        return false;
    if (module->is_permanent)
        return true;
    if (module->build_id_address)
        return memcmp(module->build_id_address, module->build_id, module->build_id_size) == 0;
    return module->fingerprint == fingerprint(found);
}

static const struct module *_Atomic *bucket_of(const struct loaded_module *found)
{
    return &buckets[found->start / SMALLEST_PAGE % BUCKETS];
}

const struct module *modules_find(uintptr_t address)
{
    struct loaded_module found;

    if (!module_find((void *)address, &found))
        return &GENERATED_CODE;

    const struct module *module = atomic_load_explicit(bucket_of(&found), memory_order_acquire);
    while (module && !is_same(module, &found))
        module = module->next;
    return module;
}

static void read_build_id(struct module *module, const struct loaded_module *found)
{
    uint32_t size;
    const uint8_t *id = module_find_note(found, "GNU", NT_GNU_BUILD_ID, &size);

    if (!id || size == 0 || size > sizeof module->build_id)
        return;
    memcpy(module->build_id, id, size);
    module->build_id_size = size;
    if ((uintptr_t)id - module->start <= SMALLEST_PAGE - size)
        module->build_id_address = id;
}

static void describe(struct module *module, struct record_module *record,
                     const struct loaded_module *found)
{
    bool is_ours = module_find_note(found, OWN_NOTE_NAME, NOTE_ADAPTER, &(uint32_t){0});

    module->start = record->start = found->start;
    module->end = record->end = found->end;
    module->unwind_table = found->unwind_table;
    module->is_permanent = module_is_permanent(found);
    module->fingerprint = fingerprint(found);
    read_build_id(module, found);
    module->is_deleted = module_find_path(found, record->path);

    record->header = record_header_for(RECORD_MODULE, sizeof *record + strlen(record->path) + 1);
    record->header.flags = (module_is_executable(found) ? MODULE_EXECUTABLE : 0) |
                           (module->is_deleted ? MODULE_DELETED : 0) | (is_ours ? MODULE_OURS : 0);
    record->bias = found->map->l_addr;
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
    struct loaded_module found;

    if (known || !module_find((void *)address, &found))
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
