#include "daemon/symbols/late_naming.h"

#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/profile/nameless.h"
#include "daemon/symbols/debug_search.h"
#include "daemon/symbols/dwarf_frames.h"

enum { PAGE = 4096 };

typedef ARRAY(uint32_t) location_list;

// How much is known of a location.
struct detail {
    uint32_t frames;
    uint32_t frames_with_lines;
};

static struct detail detail_of_lines(const struct profile_line *lines, uint32_t count)
{
    struct detail detail = {count};

    for (uint32_t i = 0; i < count; i++)
        detail.frames_with_lines += lines[i].file && lines[i].line;
    return detail;
}

static struct detail detail_of(const struct profile *profile, uint32_t location)
{
    const struct profile_location *place = &profile->locations.items[location];
    if (place->line_count == 0)
        return (struct detail){0};

    // Our pprof files call an unnamed location "module+0x1234", with no symbol.
    const struct profile_line *lines = &profile->lines.items[place->first_line];
    if (!lines->system_name && !lines->file &&
        strstr(profile_text(profile, lines->function), "+0x"))
        return (struct detail){0};
    return detail_of_lines(lines, place->line_count);
}

static bool is_better(struct detail found, struct detail known)
{
    return found.frames >= known.frames && found.frames_with_lines >= known.frames_with_lines &&
           found.frames + found.frames_with_lines > known.frames + known.frames_with_lines;
}

// A pprof file gives no load bias, only a mapping: of the whole module, or of its code alone. This
// finds the ELF address at which that starts. It uses no file offsets, as debug files lose them.
static bool find_mapping_start(const struct elf_file *file, uint64_t length, uint64_t *start)
{
    uint64_t first = UINT64_MAX, last = 0;
    bool is_code = false;
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD)
            continue;
        last = segment.p_vaddr / PAGE * PAGE;
        first = last < first ? last : first;

        uint64_t end = (segment.p_vaddr + segment.p_memsz + PAGE - 1) / PAGE * PAGE;
        if (!is_code && (segment.p_flags & PF_X) && end - last == length) {
            is_code = true;
            *start = last;
        }
    }
    if (!is_code)
        *start = first;
    return is_code || (first <= last && length > last - first);
}

// What turns the addresses of the module's locations into ELF addresses.
static bool find_shift(const struct profile *profile, const struct profile_module *module,
                       const struct elf_file *file, uint64_t *shift)
{
    bool is_from_pprof = profile->lacks & LACKS_VARIANCE;
    uint64_t start = module->start - module->bias;

    if (is_from_pprof && !find_mapping_start(file, module->end - module->start, &start))
        return false;
    *shift = start - (module->start - module->bias);
    return true;
}

// An older recording, or one whose file was gone, lacks the starts of its nameless functions.
static bool find_function_start(struct symbolizer *symbolizer, struct profile_location *place,
                                uint64_t address)
{
    if (place->line_count || place->function_offset)
        return false;

    uint32_t offset = symbolizer_function_offset(symbolizer, place->module, address);
    place->function_offset = offset <= place->address ? offset : 0;
    return place->function_offset != 0;
}

static void improve(struct symbolizer *symbolizer, struct profile *profile,
                    const location_list *locations, struct module_outcome *outcome)
{
    const struct elf_file *file = symbolizer_search(symbolizer, profile, outcome->module);
    struct profile_line lines[MOST_FRAMES];
    uint64_t shift;

    outcome->needs_dwarf = !debug_search_has_dwarf(file);
    if (!file)
        return;
    outcome->source = file->path;
    outcome->is_misplaced =
        !find_shift(profile, &profile->modules.items[outcome->module], file, &shift);
    if (outcome->is_misplaced)
        return;

    array_for_each (location, locations) {
        uint64_t address = profile->locations.items[*location].address + shift;
        uint32_t count = symbolizer_lines(symbolizer, profile, outcome->module, address, lines);
        if (is_better(detail_of_lines(lines, count), detail_of(profile, *location))) {
            profile_set_lines(profile, *location, lines, count);
            outcome->improved++;
        } else if (find_function_start(symbolizer, &profile->locations.items[*location], address)) {
            outcome->improved++;
        }
    }
}

static void count_names(const struct profile *profile, const location_list *locations,
                        struct module_outcome *outcome)
{
    outcome->named = outcome->with_lines = 0;
    array_for_each (location, locations) {
        struct detail detail = detail_of(profile, *location);
        outcome->named += detail.frames > 0;
        outcome->with_lines += detail.frames_with_lines > 0;
    }
}

// Each module has a symbolizer of its own, so that one module's files are open at a time.
static void name_module(struct profile *profile, uint32_t module, const location_list *locations,
                        struct symbolizer_options options, outcome_listener *listener,
                        void *context)
{
    struct module_outcome outcome = {.module = module, .total = locations->count};

    count_names(profile, locations, &outcome);
    bool lacks_lines = outcome.with_lines < outcome.total;
    if (!lacks_lines)
        options.debuginfod = NULL;

    struct symbolizer *symbolizer = symbolizer_create(&options);
    improve(symbolizer, profile, locations, &outcome);
    count_names(profile, locations, &outcome);
    outcome.needs_dwarf &= lacks_lines;
    if (options.debuginfod)
        outcome.fetch_failure = debuginfod_take_failure(options.debuginfod);

    listener(context, &outcome);
    symbolizer_destroy(symbolizer);
}

void late_naming_run(struct profile *profile, const struct symbolizer_options *options,
                     outcome_listener *listener, void *context)
{
    location_list *by_module = memory_zeroed(profile->modules.count, sizeof *by_module);

    for (uint32_t location = 0; location < profile->locations.count; location++)
        *array_push(&by_module[profile->locations.items[location].module]) = location;

    for (uint32_t module = 0; module < profile->modules.count; module++) {
        const char *path = profile_text(profile, profile->modules.items[module].path);
        if (module && by_module[module].count && strcmp(path, GENERATED_MODULE) != 0)
            name_module(profile, module, &by_module[module], *options, listener, context);
        array_free(&by_module[module]);
    }
    free(by_module);
}
