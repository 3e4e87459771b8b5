#include "daemon/symbols/variables.h"

#include "daemon/base/memory.h"
#include "daemon/symbols/debug_search.h"
#include "daemon/symbols/symbol_table.h"

struct variables {
    struct elf_file *binary, *debug_file;
    struct symbol_table *table;
};

struct variables *variables_open(const char *path, const char *known_path)
{
    struct variables *variables = memory_zeroed(1, sizeof *variables);
    struct debug_folders folders = {.paths = {(char *[]){SYSTEM_DEBUG_FOLDER}, 1}};
    struct elf_file *binary = variables->binary = elf_file_open(path);

    variables->table = symbol_table_read_variables(binary, SHT_SYMTAB);
    if (binary && !variables->table) {
        variables->debug_file = debug_search_module(&folders, known_path, binary->build_id, binary);
        variables->table = symbol_table_read_variables(variables->debug_file, SHT_SYMTAB);
    }
    if (!variables->table)
        variables->table = symbol_table_read_variables(binary, SHT_DYNSYM);
    return variables;
}

void variables_close(struct variables *variables)
{
    if (!variables)
        return;
    symbol_table_destroy(variables->table);
    elf_file_close(variables->debug_file);
    elf_file_close(variables->binary);
    free(variables);
}

const char *variables_find(const struct variables *variables, uint64_t address)
{
    return variables->table ? symbol_table_find(variables->table, address) : NULL;
}
