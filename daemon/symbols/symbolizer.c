#include "daemon/symbols/symbolizer.h"

#include <string.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/symbols/debug_search.h"
#include "daemon/symbols/demangle.h"
#include "daemon/symbols/symbol_table.h"

// What is known of one module. All but `binary` waits until one of its addresses is asked for.
struct module_files {
    struct elf_file *binary;
    bool is_loaded;
    struct elf_file *debug_file;
    struct symbol_table *symbols;
};

struct symbolizer {
    struct debug_folders folders;
    ARRAY(struct module_files) modules; // indexed as the profile's are
};

struct symbolizer *symbolizer_create(const struct symbolizer_options *options)
{
    struct symbolizer *symbolizer = memory_zeroed(1, sizeof *symbolizer);

    for (size_t i = 0; options && i < options->debug_folder_count; i++)
        *array_push(&symbolizer->folders.paths) = memory_copy_text(options->debug_folders[i]);
    *array_push(&symbolizer->folders.paths) = memory_copy_text("/usr/lib/debug");
    return symbolizer;
}

static void close_module(struct module_files *files)
{
    symbol_table_destroy(files->symbols);
    elf_file_close(files->debug_file);
    elf_file_close(files->binary);
    *files = (struct module_files){0};
}

void symbolizer_destroy(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;

    array_for_each (files, &symbolizer->modules)
        close_module(files);
    array_for_each (path, &symbolizer->folders.paths)
        free(*path);
    array_free(&symbolizer->modules);
    array_free(&symbolizer->folders.paths);
    free(symbolizer);
}

static struct module_files *files_of(struct symbolizer *symbolizer, uint32_t module)
{
    if (module >= symbolizer->modules.count)
        array_extend(&symbolizer->modules, module + 1 - symbolizer->modules.count);
    return &symbolizer->modules.items[module];
}

void symbolizer_offer_file(struct symbolizer *symbolizer, const struct profile *profile,
                           uint32_t module, int fd)
{
    struct module_files *files = files_of(symbolizer, module);
    const char *build_id = profile_text(profile, profile->modules.items[module].build_id);

    // Only a build id can show that a second file is the same as one that has been overwritten.
    if (files->binary && (!build_id[0] || elf_file_is_unchanged(files->binary))) {
        close(fd);
        return;
    }

    struct elf_file *binary = elf_file_adopt(fd);
    if (!binary || strcmp(binary->build_id, build_id) != 0) {
        elf_file_close(binary);
        return;
    }

    close_module(files);
    files->binary = binary;
}

static void load_module(struct module_files *files, struct debug_folders *folders, const char *path,
                        const char *build_id)
{
    files->is_loaded = true;
    if (!debug_search_has_dwarf(files->binary) || !elf_file_is_unchanged(files->binary))
        files->debug_file = debug_search_module(folders, path, build_id, files->binary);

    files->symbols = symbol_table_read(files->debug_file, SHT_SYMTAB);
    if (!files->symbols)
        files->symbols = symbol_table_read(files->binary, SHT_SYMTAB);
    if (!files->symbols)
        files->symbols = symbol_table_read(files->binary, SHT_DYNSYM);
    if (!files->symbols)
        files->symbols = symbol_table_read(files->debug_file, SHT_DYNSYM);
}

static void name_line(struct profile *profile, struct profile_line *line, const char *symbol,
                      const char *public_symbol)
{
    char *text = demangle(public_symbol);
    line->function = profile_string(profile, text);
    free(text);

    text = memory_copy_text(symbol);
    text[strcspn(text, "@")] = '\0';
    line->system_name = profile_string(profile, text);
    free(text);
}

void symbolizer_resolve(struct symbolizer *symbolizer, struct profile *profile, uint32_t location)
{
    struct profile_location place = profile->locations.items[location];
    if (place.module == 0)
        return;

    const struct profile_module *module = &profile->modules.items[place.module];
    struct module_files *files = files_of(symbolizer, place.module);
    if (!files->is_loaded)
        load_module(files, &symbolizer->folders, profile_text(profile, module->path),
                    profile_text(profile, module->build_id));

    const char *symbol = files->symbols ? symbol_table_find(files->symbols, place.address) : NULL;
    struct profile_line line = {0};
    if (symbol) {
        name_line(profile, &line, symbol, symbol_table_public_name(files->symbols, symbol));
        profile_set_lines(profile, location, &line, 1);
    }
}

void symbolizer_name(struct profile *profile, uint32_t location, const char *symbol)
{
    struct profile_line line = {0};

    name_line(profile, &line, symbol, symbol);
    if (line.function)
        profile_set_lines(profile, location, &line, 1);
}
