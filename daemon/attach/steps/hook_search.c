#include "daemon/attach/steps/hook_search.h"

#include <errno.h>
#include <gelf.h>

#include "common/survey.h"
#include "daemon/base/memory.h"
#include "daemon/process/descriptor.h"
#include "daemon/symbols/elf/elf_file.h"

struct scope {
    const struct image *image;
    const struct image_module *shim;
};

// What dlopen() has added since cannot have taken the place of malloc.
static bool find_definition(void *context, const void *wanted, const char *name,
                            struct definition *found)
{
    const struct scope *scope = context;
    const struct image *image = scope->image;
    Elf64_Sym symbol;

    array_for_each (module, &image->modules) {
        if (!module->is_permanent || module == scope->shim || (wanted && wanted != module) ||
            !image_find(image, module, name, &symbol) || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC)
            continue;
        *found = (struct definition){
            .address = symbol.st_value,
            .size = symbol.st_size,
            .module = module,
            .is_in_executable = module == image->modules.items,
            .is_in_glibc = module == image->glibc,
            .is_behind_shim = scope->shim && scope->shim < module,
            .is_redirected = scope->shim && image_module_at(image, symbol.st_value) == scope->shim,
        };
        return true;
    }
    return false;
}

static void survey_executable(struct survey *survey, const struct image *image)
{
    const struct image_module *executable = image->modules.items;
    int fd = image_open_file(image, executable);
    struct elf_file *file = fd < 0 ? NULL : elf_file_adopt(fd);
    GElf_Shdr header;
    GElf_Sym symbol;

    Elf_Scn *section = file ? elf_file_section(file, ".symtab", &header) : NULL;
    Elf_Data *table = section ? elf_getdata(section, NULL) : NULL;
    for (int i = 0; table && gelf_getsym(table, i, &symbol); i++) {
        const char *name = GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF
                               ? elf_strptr(file->elf, header.sh_link, symbol.st_name)
                               : NULL;
        if (name)
            survey_symbol(survey, name, executable->bias + symbol.st_value, symbol.st_size);
    }
    if (file)
        elf_file_close(file);
}

static int add_custom(const struct image *image, const struct hook_wishes *wishes, bool is_named,
                      struct hook_list *list, struct error *error)
{
    ARRAY(struct module_file) files = {0};

    array_for_each (module, &image->modules)
        if (module->first_mapping->inode)
            *array_push(&files) = (struct module_file){image_open_file(image, module),
                                                       module->first_mapping->name, module->bias};
    int result = custom_allocators_find(wishes->allocators, files.items, files.count,
                                        wishes->debug_folders, is_named, list, error);
    array_for_each (file, &files)
        descriptor_close(file->fd);
    array_free(&files);

    if (result != -ENOENT || is_named)
        return result;
    *list = (struct hook_list){0};
    return 0;
}

static bool has_one_thread(const struct image *image)
{
    uint8_t is_single = false;

    image_read(image, image_address(image, image->glibc, "__libc_single_threaded"), &is_single, 1);
    return is_single;
}

static bool can_hook(const struct image *image, const patch_list *patches,
                     const struct hook_list *list, const struct hook_spec *spec, unsigned freedom)
{
    struct function_code function = patches_read_function(patches, image, spec);
    struct detour detour;
    bool is_possible =
        function.bytes && (detour_plan(&function, freedom, &detour) == DETOUR_POSSIBLE ||
                           hook_is_covered(list, spec, &function));

    free((void *)function.bytes);
    return is_possible;
}

static int refuse(const struct hook_spec *spec, const char *name, bool would_fit_at_launch,
                  struct error *error)
{
    const char *way_out =
        spec->entry ? "report its blocks with AHeapProfile_registerHeap"
                    : "name another function, or build it with -fpatchable-function-entry=5";

    return error_set(error, ENOTSUP, "%s starts with code that cannot be moved%s; %s", name,
                     would_fit_at_launch ? " while threads run" : "",
                     would_fit_at_launch ? "restart it under 'heaptap record'" : way_out);
}

static int keep_possible(const struct image *image, const patch_list *patches,
                         const struct hook_wishes *wishes, struct found_hooks *found,
                         struct error *error)
{
    const struct hook_list all = *found->list;
    unsigned freedom = DETOUR_THROUGH_PADDING | (has_one_thread(image) ? DETOUR_ALONE : 0);

    found->list->count = 0;
    for (const struct hook_spec *spec = all.specs; spec < all.specs + all.count; spec++) {
        const char *name = spec->entry ? ENTRY_POINTS[spec->entry - 1].name
                                       : custom_allocators_name(wishes->allocators, spec);
        if (!heap_rules_choose(wishes->rules, wishes->rule_count, hook_heap_name(&all, spec->heap),
                               false))
            continue;

        if (can_hook(image, patches, &all, spec, freedom))
            found->list->specs[found->list->count++] = *spec;
        else if (hook_is_essential(spec))
            return refuse(spec, name, can_hook(image, patches, &all, spec, freedom | DETOUR_ALONE),
                          error);
        else
            found->missed = name;
    }
    return 0;
}

int hook_search(const struct image *image, const struct image_module *shim,
                const patch_list *patches, const struct hook_wishes *wishes, bool is_named,
                struct found_hooks *found, struct error *error)
{
    struct scope scope = {image, shim};
    struct survey survey = {found->list};
    struct definition allocator;

    int result = custom_allocators_are_given(wishes->allocators)
                     ? add_custom(image, wishes, is_named, found->list, error)
                     : 0;
    if (result < 0)
        return result;

    survey_exports(&survey, find_definition, &scope);
    survey_executable(&survey, image);
    survey_finish(&survey);
    if (find_definition(&scope, NULL, "malloc", &allocator) && !allocator.is_in_glibc &&
        !allocator.is_in_executable)
        found->allocator = allocator.address;
    return keep_possible(image, patches, wishes, found, error);
}
