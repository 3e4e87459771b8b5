#include "daemon/symbols/symbolizer.h"

#include <string.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/symbols/debug_search.h"
#include "daemon/symbols/demangle.h"
#include "daemon/symbols/dwarf_frames.h"
#include "daemon/symbols/elf/mini_debug.h"
#include "daemon/symbols/elf/unwind_table.h"
#include "daemon/symbols/symbol_table.h"

// What is known of one module. All but `binary` waits until one of its addresses is asked for.
struct module_files {
    struct elf_file *binary;
    bool is_loaded;
    struct elf_file *debug_file;
    struct symbol_table *symbols;
    struct elf_file *mini_debug;
    struct symbol_table *mini_symbols; // for what `symbols` lacks
    struct unit_set *units;
    bool has_tried_unwind_table;
    struct unwind_table *unwind_table;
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
    *array_push(&symbolizer->folders.paths) = memory_copy_text(SYSTEM_DEBUG_FOLDER);
    symbolizer->folders.debuginfod = options ? options->debuginfod : NULL;
    return symbolizer;
}

static void close_module(struct module_files *files)
{
    unwind_table_destroy(files->unwind_table);
    unit_set_close(files->units);
    symbol_table_destroy(files->mini_symbols);
    elf_file_close(files->mini_debug);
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
    if (!files->symbols) {
        files->symbols = symbol_table_read(files->binary, SHT_DYNSYM);
        files->mini_debug = mini_debug_open(files->binary);
        files->mini_symbols = symbol_table_read(files->mini_debug, SHT_SYMTAB);
    }
    if (!files->symbols)
        files->symbols = symbol_table_read(files->debug_file, SHT_DYNSYM);

    files->units =
        unit_set_open(files->debug_file ? files->debug_file : files->binary, folders, path);
}

static struct module_files *loaded_files(struct symbolizer *symbolizer,
                                         const struct profile *profile, uint32_t module)
{
    const struct profile_module *entry = &profile->modules.items[module];
    struct module_files *files = files_of(symbolizer, module);

    if (!files->is_loaded)
        load_module(files, &symbolizer->folders, profile_text(profile, entry->path),
                    profile_text(profile, entry->build_id));
    return files;
}

const struct elf_file *symbolizer_search(struct symbolizer *symbolizer,
                                         const struct profile *profile, uint32_t module)
{
    const struct profile_module *entry = &profile->modules.items[module];
    struct module_files *files = files_of(symbolizer, module);

    close_module(files);
    files->binary = entry->build_id ? elf_file_open(profile_text(profile, entry->path)) : NULL;
    if (files->binary &&
        strcmp(files->binary->build_id, profile_text(profile, entry->build_id)) != 0)
        close_module(files);

    files = loaded_files(symbolizer, profile, module);
    return files->debug_file ? files->debug_file : files->binary;
}

static uint32_t demangled_string(struct profile *profile, const char *symbol)
{
    char *text = demangle(symbol);
    uint32_t string = profile_string(profile, text);
    free(text);
    return string;
}

static uint32_t unversioned_string(struct profile *profile, const char *symbol)
{
    char *text = memory_copy_text(symbol);
    text[strcspn(text, "@")] = '\0';
    uint32_t string = profile_string(profile, text);
    free(text);
    return string;
}

// Takes the frame's strings.
static struct profile_line line_of_frame(struct profile *profile, struct source_frame *frame)
{
    struct profile_line line = {.file = profile_string(profile, frame->file), .line = frame->line};

    if (frame->symbol) {
        line.system_name = unversioned_string(profile, frame->symbol);
        line.function = frame->function ? profile_string(profile, frame->function)
                                        : demangled_string(profile, frame->symbol);
    }
    free(frame->function);
    free(frame->file);
    return line;
}

// The symbol table has the public name, and the parameters that DWARF's name may lack.
static bool name_by_symbol(const struct symbol_table *table, uint64_t address,
                           struct source_frame *frame)
{
    const char *symbol = table ? symbol_table_find(table, address) : NULL;

    if (symbol) {
        free(frame->function);
        frame->function = demangle(symbol_table_public_name(table, symbol));
        frame->symbol = symbol;
    }
    return symbol != NULL;
}

uint32_t symbolizer_lines(struct symbolizer *symbolizer, struct profile *profile, uint32_t module,
                          uint64_t address, struct profile_line *lines)
{
    struct module_files *files = loaded_files(symbolizer, profile, module);
    struct source_frame frames[MOST_FRAMES];
    size_t frame_count = files->units ? dwarf_frames_find(files->units, address, frames) : 0;
    if (frame_count == 0)
        frames[frame_count++] = (struct source_frame){0};

    if (!name_by_symbol(files->symbols, address, &frames[0]))
        name_by_symbol(files->mini_symbols, address, &frames[0]);

    uint32_t count = 0;
    struct profile_line line = {0};
    while (frame_count > 0) {
        line = line_of_frame(profile, &frames[--frame_count]);
        if (line.function)
            lines[count++] = line;
    }
    return line.function ? count : 0;
}

uint32_t symbolizer_function_offset(struct symbolizer *symbolizer, uint32_t module,
                                    uint64_t address)
{
    struct module_files *files = files_of(symbolizer, module);

    if (!files->has_tried_unwind_table)
        files->unwind_table = unwind_table_read(files->binary);
    files->has_tried_unwind_table = true;
    return files->unwind_table ? unwind_table_offset(files->unwind_table, address) : 0;
}

void symbolizer_resolve(struct symbolizer *symbolizer, struct profile *profile, uint32_t location)
{
    struct profile_location place = profile->locations.items[location];
    if (place.module == 0)
        return;

    struct profile_line lines[MOST_FRAMES];
    uint32_t count = symbolizer_lines(symbolizer, profile, place.module, place.address, lines);
    if (count)
        profile_set_lines(profile, location, lines, count);
    else
        profile->locations.items[location].function_offset =
            symbolizer_function_offset(symbolizer, place.module, place.address);
}

void symbolizer_name(struct profile *profile, uint32_t location, const char *symbol)
{
    struct profile_line line = line_of_frame(profile, &(struct source_frame){.symbol = symbol});
    if (line.function)
        profile_set_lines(profile, location, &line, 1);
}
