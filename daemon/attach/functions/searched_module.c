#include "daemon/attach/functions/searched_module.h"

#include <fcntl.h>
#include <string.h>

// A damaged symbol could lead into another module. No process has addresses above this.
static uint64_t find_end_of_code(const struct elf_file *binary)
{
    const uint64_t highest = UINT64_C(1) << 47;
    uint64_t end = 0;
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(binary->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
            segment.p_vaddr + segment.p_memsz > end)
            end = segment.p_vaddr + segment.p_memsz;
    return end < highest ? end : highest;
}

static void add_symbols(struct searched_module *module, Elf_Data *symbols, const Elf_Data *names)
{
    uint64_t end = find_end_of_code(module->binary);
    const char *source = NULL;
    GElf_Sym symbol;

    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        bool is_local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL;
        if (symbol.st_name >= names->d_size)
            continue;

        const char *name = (const char *)names->d_buf + symbol.st_name;
        if (type == STT_FILE)
            source = *name ? name : NULL;
        if ((type == STT_FUNC || type == STT_GNU_IFUNC) && symbol.st_shndx != SHN_UNDEF &&
            symbol.st_value < end)
            *array_push(&module->functions) = (struct function_symbol){
                name,     is_local ? source : NULL, symbol.st_value, symbol.st_size,
                is_local, type == STT_GNU_IFUNC};
    }
}

static bool add_table(struct searched_module *module, const struct elf_file *file, unsigned type)
{
    Elf_Data *names;
    Elf_Data *symbols = elf_file_symbols(file, type, &names);

    if (symbols)
        add_symbols(module, symbols, names);
    return symbols;
}

void searched_module_open(struct searched_module *module, int fd, const char *path,
                          struct debug_folders *folders)
{
    int copy = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);

    *module = (struct searched_module){path, folders, copy < 0 ? NULL : elf_file_adopt(copy)};
    module->is_stripped = !add_table(module, module->binary, SHT_SYMTAB);
    add_table(module, module->binary, SHT_DYNSYM);
}

void searched_module_close(struct searched_module *module)
{
    unit_set_close(module->units);
    elf_file_close(module->debug_file);
    elf_file_close(module->binary);
    array_free(&module->functions);
}

void searched_module_add_debug_file(struct searched_module *module)
{
    if (module->has_sought_debug_file || !module->binary ||
        (!module->is_stripped && debug_search_has_dwarf(module->binary)))
        return;

    module->has_sought_debug_file = true;
    module->debug_file = debug_search_module(module->folders, module->path,
                                             module->binary->build_id, module->binary);
    if (add_table(module, module->debug_file, SHT_SYMTAB))
        module->is_stripped = false;
}

struct unit_set *searched_module_units(struct searched_module *module)
{
    if (!module->has_opened_units) {
        module->has_opened_units = true;
        searched_module_add_debug_file(module);
        module->units = unit_set_open(module->debug_file ? module->debug_file : module->binary,
                                      module->folders, module->path);
    }
    return module->units;
}

bool searched_module_is_from_llvm(const struct searched_module *module)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(elf_file_section(module->binary, ".comment", &header), NULL);

    return data && data->d_buf &&
           (memmem(data->d_buf, data->d_size, "clang", strlen("clang")) ||
            memmem(data->d_buf, data->d_size, "rustc", strlen("rustc")));
}
