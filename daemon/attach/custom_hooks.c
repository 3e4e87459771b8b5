// From the functions that the user named to the specs of their hooks.
#include <errno.h>
#include <string.h>

#include "daemon/attach/custom_allocators.h"
#include "daemon/attach/custom_signature.h"
#include "daemon/attach/custom_warnings.h"
#include "daemon/attach/functions/wanted_name.h"
#include "daemon/base/memory.h"

// Why a function's arguments may not be what the user said.
enum doubt { DOUBT_MOVED = 1, DOUBT_UNPLACED = 2, DOUBT_SIZED_FREE = 4 };

struct builder {
    const struct custom_allocators *allocators;
    struct hook_list *list;
    unsigned doubts[MOST_HOOKS]; // for each of the user's functions
};

static int choose_signature(struct builder *builder, const struct custom_match *match,
                            struct hook_spec *spec, struct error *error)
{
    const struct custom_function *function = match->function;
    struct searched_module *file = &match->module->file;
    unsigned *doubts = &builder->doubts[spec->custom_index];
    struct prototype prototype;
    bool is_checked = true;

    // The DWARF of a clone, which the user may ask for by its symbol, describes the original.
    if (wanted_name_is_clone(match->symbol.name) ||
        !prototype_read(searched_module_units(file), match->symbol.value, match->symbol.is_local,
                        &prototype)) {
        if (match->symbol.is_local && searched_module_is_from_llvm(file))
            *doubts |= DOUBT_MOVED;
        if (spec->signature.shape == SHAPE_REALLOCATE &&
            !builder->allocators->heaps.items[function->heap].has_frees)
            *doubts |= DOUBT_SIZED_FREE;
        return 0;
    }

    int result = custom_signature_check(function, &prototype, &spec->signature, &is_checked, error);
    *doubts |= (prototype.is_doubtful ? DOUBT_MOVED : 0) | (is_checked ? 0 : DOUBT_UNPLACED);
    return result;
}

// Aliases share an address, and so do functions that the linker found to be the same.
static int check_alias(const struct builder *builder, const struct hook_spec *spec,
                       const struct hook_spec *other, struct error *error)
{
    const char *name = custom_allocators_name(builder->allocators, spec);

    if (other->entry)
        return error_set(error, EINVAL, "%s is hooked already, as part of malloc; leave it out",
                         name);
    if (other->heap == spec->heap &&
        memcmp(&other->signature, &spec->signature, sizeof spec->signature) == 0)
        return 0;
    return error_set(error, EINVAL,
                     "%s and %s are the same code, which can have only one meaning; leave one out",
                     custom_allocators_name(builder->allocators, other), name);
}

static int add_spec(struct builder *builder, const struct custom_match *match, struct error *error)
{
    const struct custom_allocators *allocators = builder->allocators;
    const struct custom_function *function = match->function;
    struct hook_list *list = builder->list;
    int heap = hook_list_heap(list, allocators->heaps.items[function->heap].name);
    struct hook_spec spec = {
        .address = match->module->bias + match->symbol.value,
        .size = (uint32_t)match->symbol.size,
        .signature = function->signature,
        .route = ROUTE_CAREFUL,
        .heap = (uint8_t)heap,
        .custom_index = (uint32_t)(function - allocators->functions.items),
    };

    if (heap < 0 || list->count == MOST_HOOKS)
        return error_set(error, E2BIG,
                         "there is no room for %s: at most %d functions in %d heaps can be hooked",
                         function->name, MOST_HOOKS, MOST_HOOKED_HEAPS);
    if (choose_signature(builder, match, &spec, error) < 0)
        return -EINVAL;

    const struct hook_spec *other = hook_list_find(list, spec.address);
    if (other)
        return check_alias(builder, &spec, other, error);
    list->specs[list->count++] = spec;
    return 0;
}

static void print_doubts(const char *name, unsigned doubts)
{
    if (doubts & DOUBT_MOVED)
        error_print("warning: %s is private, so clang or rustc may have dropped some of its "
                    "arguments; build with plain -g, and heaptap will follow the rest",
                    name);
    if (doubts & DOUBT_UNPLACED)
        error_print("warning: heaptap cannot tell where the arguments of %s are passed, and takes "
                    "each that you listed for one integer register",
                    name);
    if (doubts & DOUBT_SIZED_FREE)
        error_print("warning: %s has a block and a size, so it is taken to reallocate; if it only "
                    "frees, write _ for its size",
                    name);
}

static int add_specs(struct builder *builder, struct custom_search *search, struct error *error)
{
    int result = 0;

    array_for_each (function, &builder->allocators->functions)
        if (result == 0)
            result = custom_search_add(search, function, error);
    array_for_each (match, &search->matches)
        if (result == 0 && !match->is_clone)
            result = add_spec(builder, match, error);
    return result;
}

int custom_allocators_find(const struct custom_allocators *allocators,
                           const struct module_file *files, size_t count,
                           const text_list *debug_folders, bool warns, struct hook_list *list,
                           struct error *error)
{
    struct hook_list longer = *list;
    struct builder builder = {allocators, &longer};
    struct custom_search search;

    if (!custom_allocators_are_given(allocators))
        return 0;
    custom_search_open(&search, files, count, debug_folders);
    int result = add_specs(&builder, &search, error);
    for (size_t i = 0; result == 0 && warns && i < allocators->functions.count; i++) {
        custom_warnings_print(&search, &allocators->functions.items[i]);
        print_doubts(allocators->functions.items[i].name, builder.doubts[i]);
    }
    custom_search_close(&search);
    if (result == 0)
        *list = longer;
    return result;
}
