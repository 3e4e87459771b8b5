#include "client/loader/library.h"

#include <sys/auxv.h>

#include "client/loader/module.h"
#include "common/text.h"

struct search {
    bool (*visit)(const struct library *library, void *context);
    void *context;
    size_t visited;
};

static void read_entry(struct library *library, const ElfW(Dyn) * entry)
{
    // The loader adds the base to these addresses, unless the dynamic section is read-only.
    uintptr_t value = entry->d_un.d_ptr;
    void *table = (void *)(value < library->base ? library->base + value : value);

    if (entry->d_tag == DT_SYMTAB)
        library->symbols = table;
    else if (entry->d_tag == DT_STRTAB)
        library->names = table;
    else if (entry->d_tag == DT_GNU_HASH)
        library->gnu_hash = table;
    else if (entry->d_tag == DT_HASH)
        library->old_hash = table;
    else if (entry->d_tag == DT_VERSYM)
        library->versions = table;
    else if (entry->d_tag == DT_RELA)
        library->data.entries = table;
    else if (entry->d_tag == DT_RELASZ)
        library->data.count = value / sizeof(ElfW(Rela));
    else if (entry->d_tag == DT_JMPREL)
        library->calls.entries = table;
    else if (entry->d_tag == DT_PLTRELSZ)
        library->calls.count = value / sizeof(ElfW(Rela));
}

static void read_entries(struct library *library, const ElfW(Dyn) * entry)
{
    for (; entry->d_tag != DT_NULL; entry++)
        read_entry(library, entry);
}

struct library library_of(const struct link_map *map)
{
    struct library library = {.base = map->l_addr};

    if (map->l_ld)
        read_entries(&library, map->l_ld);
    return library;
}

static int visit_module(struct dl_phdr_info *module, size_t size, void *context)
{
    struct search *search = context;
    struct library library = {module->dlpi_addr,
                              {module->dlpi_phdr, module->dlpi_phnum},
                              .is_executable = search->visited++ == 0};

    (void)size;
    for (size_t i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_DYNAMIC)
            read_entries(&library, (void *)(library.base + module->dlpi_phdr[i].p_vaddr));
    return search->visit(&library, search->context);
}

bool library_search(bool (*visit)(const struct library *library, void *context), void *context)
{
    return dl_iterate_phdr(visit_module, &(struct search){visit, context});
}

static bool defines(const struct library *library, uint32_t index, const char *name)
{
    enum { OLD_VERSION = 0x8000 };
    const ElfW(Sym) *symbol = &library->symbols[index];

    return symbol->st_shndx != SHN_UNDEF && text_equals(library->names + symbol->st_name, name) &&
           (library->offers_old_versions || !library->versions ||
            !(library->versions[index] & OLD_VERSION));
}

struct gnu_hash_table {
    uint32_t bucket_count, first_symbol, filter_words, filter_shift;
    uintptr_t filter[];
};

static ElfW(Sym) * find_by_gnu_hash(const struct library *library, const char *name)
{
    const struct gnu_hash_table *table = (const void *)library->gnu_hash;
    const uint32_t *buckets = (const uint32_t *)&table->filter[table->filter_words];
    const uint32_t *chains = &buckets[table->bucket_count];

    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;

    uint32_t index = table->bucket_count ? buckets[hash % table->bucket_count] : 0;
    for (bool is_last = index == 0; !is_last; index++) {
        uint32_t link = chains[index - table->first_symbol];
        if ((link | 1) == (hash | 1) && defines(library, index, name))
            return &library->symbols[index];
        is_last = link & 1;
    }
    return NULL;
}

ElfW(Sym) * library_find(const struct library *library, const char *name)
{
    if (library->gnu_hash)
        return find_by_gnu_hash(library, name);

    uint32_t symbol_count = library->old_hash ? library->old_hash[1] : 0;
    for (uint32_t index = 0; index < symbol_count; index++)
        if (defines(library, index, name))
            return &library->symbols[index];
    return NULL;
}

void *library_function(const struct library *library, const char *name)
{
    const ElfW(Sym) *symbol = library_find(library, name);
    int type = symbol ? ELF64_ST_TYPE(symbol->st_info) : STT_NOTYPE;

    if (type == STT_FUNC)
        return (void *)(library->base + symbol->st_value);
#ifdef __x86_64__ // Elsewhere, the code that picks an indirect function takes arguments.
    if (type == STT_GNU_IFUNC)
        return ((void *(*)(void))(library->base + symbol->st_value))();
#endif
    return NULL;
}

struct lookup {
    const char *name;
    uintptr_t address;
};

static bool look_up(const struct library *library, void *context)
{
    struct lookup *lookup = context;
    const ElfW(Sym) *symbol = library_find(library, lookup->name);

    if (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
        lookup->address = library->base + symbol->st_value;
    return symbol;
}

uintptr_t library_resolve(const char *name)
{
    struct lookup lookup = {name};

    library_search(look_up, &lookup);
    return lookup.address;
}

// A GNU hash table does not say, but its last chain ends with the last symbol.
static uint32_t count_symbols(const struct library *library)
{
    const struct gnu_hash_table *table = (const void *)library->gnu_hash;
    uint32_t last = 0;

    if (!table)
        return library->old_hash ? library->old_hash[1] : 0;

    const uint32_t *buckets = (const uint32_t *)&table->filter[table->filter_words];
    for (uint32_t i = 0; i < table->bucket_count; i++)
        last = buckets[i] > last ? buckets[i] : last;
    while (last && !(buckets[table->bucket_count + last - table->first_symbol] & 1))
        last++;
    return last + 1;
}

const char *library_function_at(uintptr_t address)
{
    struct loaded_module module;

    if (!module_find((void *)address, &module))
        return NULL;
    struct library library = library_of(module.map);
    uint32_t count = library.symbols ? count_symbols(&library) : 0;
    for (const ElfW(Sym) *symbol = library.symbols; count > 0; symbol++, count--)
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF &&
            address - library.base - symbol->st_value < symbol->st_size)
            return library.names + symbol->st_name;
    return NULL;
}

int library_protection(const struct library *library, const void *address)
{
    uintptr_t page_mask = ~(getauxval(AT_PAGESZ) - 1);
    uintptr_t offset = (uintptr_t)address - library->base;
    int protection = PROT_NONE;

    for (size_t i = 0; i < library->segments.count; i++) {
        const ElfW(Phdr) *segment = &library->segments.items[i];
        uintptr_t start = segment->p_vaddr;
        uintptr_t end = start + segment->p_memsz;

        // The loader rounds both ends of this range down.
        if (segment->p_type == PT_GNU_RELRO && offset >= (start & page_mask) &&
            offset < (end & page_mask))
            return PROT_READ;
        if (segment->p_type == PT_LOAD && offset >= start && offset < end)
            protection = (segment->p_flags & PF_R ? PROT_READ : 0) |
                         (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                         (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}
