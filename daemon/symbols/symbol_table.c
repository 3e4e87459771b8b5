#include "daemon/symbols/symbol_table.h"

#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/symbols/demangle.h"
#include "daemon/symbols/range_index.h"

struct symbol_table {
    const char *names;
    struct range_index extents; // a value is an offset in `names`, perhaps with IS_LOCAL
};

#define IS_LOCAL ((uint64_t)1 << 32)

static const char *name_of(const struct symbol_table *table, const struct range *extent)
{
    return table->names + (uint32_t)extent->value;
}

static bool may_be_code(const GElf_Sym *symbol)
{
    int type = GELF_ST_TYPE(symbol->st_info);
    return symbol->st_shndx != SHN_UNDEF &&
           (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE);
}

static bool is_variable(const GElf_Sym *symbol)
{
    return symbol->st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol->st_info) == STT_OBJECT;
}

static struct symbol_table *index_symbols(const struct elf_file *file, unsigned section_type,
                                          bool (*is_wanted)(const GElf_Sym *symbol))
{
    Elf_Data *names;
    Elf_Data *symbols = elf_file_symbols(file, section_type, &names);
    if (!symbols)
        return NULL;

    struct symbol_table *table = memory_zeroed(1, sizeof *table);
    table->names = names->d_buf;

    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        if (!is_wanted(&symbol) || symbol.st_name >= names->d_size || !table->names[symbol.st_name])
            continue;
        uint64_t binding = GELF_ST_BIND(symbol.st_info) == STB_LOCAL ? IS_LOCAL : 0;
        range_index_add(&table->extents, symbol.st_value, symbol.st_value + symbol.st_size,
                        symbol.st_name | binding);
    }

    range_index_sort(&table->extents);
    return table;
}

struct symbol_table *symbol_table_read(const struct elf_file *file, unsigned section_type)
{
    return index_symbols(file, section_type, may_be_code);
}

struct symbol_table *symbol_table_read_variables(const struct elf_file *file, unsigned section_type)
{
    return index_symbols(file, section_type, is_variable);
}

void symbol_table_destroy(struct symbol_table *table)
{
    if (table)
        range_index_free(&table->extents);
    free(table);
}

// Exported names come first, then those with fewer leading underscores, then shorter ones.
static bool is_better_known(const struct symbol_table *table, const struct range *left,
                            const struct range *right)
{
    if ((left->value ^ right->value) & IS_LOCAL)
        return right->value & IS_LOCAL;

    const char *left_name = name_of(table, left), *right_name = name_of(table, right);
    size_t left_size = strspn(left_name, "_"), right_size = strspn(right_name, "_");
    if (left_size == right_size) {
        left_size = strcspn(left_name, "@");
        right_size = strcspn(right_name, "@");
    }
    return left_size != right_size ? left_size < right_size : strcmp(left_name, right_name) < 0;
}

const char *symbol_table_find(const struct symbol_table *table, uint64_t address)
{
    const struct range *best = range_index_find(&table->extents, address, NULL);
    if (!best)
        return NULL;

    const struct range *alias = best;
    while ((alias = range_index_find(&table->extents, address, alias)) &&
           alias->start == best->start)
        if (is_better_known(table, alias, best))
            best = alias;
    return name_of(table, best);
}

const char *symbol_table_public_name(const struct symbol_table *table, const char *symbol)
{
    size_t length = demangle_stem_length(symbol);
    if (symbol[0] != '_' || symbol[length] != '.' || demangle_is_mangled(symbol))
        return symbol;

    for (size_t i = 0; i < table->extents.ranges.count; i++) {
        const struct range *extent = &table->extents.ranges.items[i];
        const char *name = name_of(table, extent);
        if (strncmp(name, symbol, length) == 0 && name[length] == '\0')
            return symbol_table_find(table, extent->start);
    }
    return symbol;
}
