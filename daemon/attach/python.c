// All is read from the process's memory, since its interpreter may have been upgraded on disk.
#include "daemon/attach/python.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/process/descriptor.h"
#include "daemon/process/process.h"

#define WAY_OUT "; leave out --python to profile its malloc alone"

enum { OLDEST_MINOR = 10, MOST_MODULES = 1 << 14, LONGEST_CHAIN = 1 << 10 };

struct module {
    int memory;
    uint64_t base, symbols, names, hashes;
};

// How glibc's _rtld_global begins, and the global scope that it leads to.
struct name_space {
    uint64_t first_map, map_count, scope;
};
struct scope {
    uint64_t maps;
    uint32_t count;
};

// What cannot be read is zeros.
static void peek(int memory, uint64_t address, void *value, size_t size)
{
    if (pread(memory, value, size, (off_t)address) != (ssize_t)size)
        memset(value, 0, size);
}

#define PEEK(type, memory, address)                  \
    ({                                               \
        type value;                                  \
        peek(memory, address, &value, sizeof value); \
        value;                                       \
    })

static struct module read_module(int memory, uint64_t base, uint64_t dynamic)
{
    struct module module = {memory, base};

    for (Elf64_Dyn entry; (entry = PEEK(Elf64_Dyn, memory, dynamic)).d_tag;
         dynamic += sizeof entry) {
        uint64_t table = entry.d_un.d_ptr + (entry.d_un.d_ptr < base ? base : 0);
        if (entry.d_tag == DT_SYMTAB)
            module.symbols = table;
        else if (entry.d_tag == DT_STRTAB)
            module.names = table;
        else if (entry.d_tag == DT_GNU_HASH)
            module.hashes = table;
    }
    return module;
}

static uint64_t address_if_named(const struct module *module, uint32_t index, const char *name)
{
    Elf64_Sym symbol = PEEK(Elf64_Sym, module->memory, module->symbols + index * sizeof symbol);
    char found[32];

    peek(module->memory, module->names + symbol.st_name, found, strlen(name) + 1);
    return symbol.st_shndx && strncmp(found, name, sizeof found) == 0
               ? module->base + symbol.st_value
               : 0;
}

static uint64_t find_symbol(const struct module *module, const char *name)
{
    struct table {
        uint32_t bucket_count, first_symbol, filter_words, filter_shift;
    } table = PEEK(struct table, module->memory, module->hashes);
    uint64_t buckets = module->hashes + sizeof table + 8 * (uint64_t)table.filter_words;
    uint64_t chains = buckets + 4 * ((uint64_t)table.bucket_count - table.first_symbol);
    uint32_t hash = 5381;

    if (!table.bucket_count)
        return 0;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;

    uint32_t first = PEEK(uint32_t, module->memory, buckets + 4ULL * (hash % table.bucket_count));
    for (uint32_t index = first; first && index - first < LONGEST_CHAIN; index++) {
        uint64_t address = address_if_named(module, index, name);
        if (address || PEEK(uint32_t, module->memory, chains + 4ULL * index) & 1)
            return address;
    }
    return 0;
}

static struct name_space read_name_space(pid_t pid, int memory)
{
    int vector = process_open(pid, "auxv", O_RDONLY);
    Elf64_auxv_t entry = {0};

    while (read(vector, &entry, sizeof entry) == sizeof entry && entry.a_type != AT_BASE)
        ;
    descriptor_close(vector);

    uint64_t base = entry.a_un.a_val;
    Elf64_Ehdr header = PEEK(Elf64_Ehdr, memory, base);
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment = PEEK(Elf64_Phdr, memory, base + header.e_phoff + i * sizeof segment);
        if (segment.p_type == PT_DYNAMIC) {
            struct module loader = read_module(memory, base, base + segment.p_vaddr);
            return PEEK(struct name_space, memory, find_symbol(&loader, "_rtld_global"));
        }
    }
    return (struct name_space){0};
}

static bool is_interpreter(int memory, uint64_t map, struct module *module)
{
    struct link_map entry = PEEK(struct link_map, memory, map);

    *module = read_module(memory, entry.l_addr, (uint64_t)entry.l_ld);
    return find_symbol(module, "Py_GetVersion");
}

static int find_interpreter(pid_t pid, int memory, struct module *module, struct error *error)
{
    struct name_space space = read_name_space(pid, memory);
    struct scope global = PEEK(struct scope, memory, space.scope);

    for (size_t i = 0; i < global.count && i < MOST_MODULES; i++)
        if (is_interpreter(memory, PEEK(uint64_t, memory, global.maps + 8 * i), module))
            return 0;

    uint64_t map = space.first_map;
    for (size_t i = 0; map && i < MOST_MODULES; i++) {
        if (is_interpreter(memory, map, module))
            return error_set(error, ENOTSUP,
                             "it loaded Python without RTLD_GLOBAL, so the adapter cannot be "
                             "linked to it" WAY_OUT);
        map = (uint64_t)PEEK(struct link_map, memory, map).l_next;
    }
    return error_set(error, ENOENT, "it has no CPython, or one that exports no symbols" WAY_OUT);
}

// 0 if it is too old. Py_Version came with 3.11, and Py_NewRef with 3.10.
static unsigned minor_version(const struct module *python)
{
    uint64_t version = find_symbol(python, "Py_Version");

    if (version)
        return PEEK(uint32_t, python->memory, version) >> 16 & 0xff;
    return find_symbol(python, "Py_NewRef") ? OLDEST_MINOR : 0;
}

int python_find_module(pid_t pid, int memory, const char *folder, char **path, struct error *error)
{
    struct module python;
    int result = find_interpreter(pid, memory, &python, error);

    if (result < 0)
        return result;

    unsigned minor = minor_version(&python);
    if (!minor)
        return error_set(error, ENOTSUP, "its Python is older than 3.%d" WAY_OUT, OLDEST_MINOR);
    if (find_symbol(&python, "_Py_MergeZeroLocalRefcount"))
        return error_set(error, ENOTSUP, "its Python is a free-threaded build" WAY_OUT);
    if (find_symbol(&python, "_Py_NegativeRefcount"))
        return error_set(error, ENOTSUP, "its Python is a debug build" WAY_OUT);

    *path = memory_format("%s/heaptap/_native.cpython-3%u-x86_64-linux-gnu.so", folder, minor);
    if (access(*path, F_OK) == 0)
        return 0;
    free(*path);
    *path = NULL;
    return error_set(error, ENOPKG,
                     "heaptap has no build for its Python 3.%u; build heaptap with "
                     "-Dpython_interpreters=PATH, naming a python3.%u that has its headers",
                     minor, minor);
}
