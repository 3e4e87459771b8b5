#include "client/hooks/launch.h"

#include <string.h>

#include "client/hooks/hooks.h"
#include "client/loader/executable.h"
#include "client/malloc/shim.h"
#include "common/survey.h"

struct lookup {
    const void *module; // its symbol table
    const char *name;
    struct definition *found;
    bool is_past_shim;
};

static bool look_in(const struct library *library, void *context)
{
    static struct loaded_module shim;
    struct lookup *lookup = context;

    if (!shim.start)
        module_find(&next, &shim);
    if (module_holds(&shim, library->symbols)) {
        lookup->is_past_shim = true;
        return false;
    }

    const ElfW(Sym) *symbol = lookup->module && lookup->module != library->symbols
                                  ? NULL
                                  : library_find(library, lookup->name);
    if (!symbol || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
        return false;

    uintptr_t address = library->base + symbol->st_value;
    *lookup->found = (struct definition){
        .address = address,
        .size = symbol->st_size,
        .module = library->symbols,
        .is_in_executable = library->is_executable,
        .is_in_glibc = library_find(library, "gnu_get_libc_version"),
        .is_behind_shim = lookup->is_past_shim,
        .is_redirected = module_holds(&shim, (void *)address),
    };
    return true;
}

static bool find_definition(void *unused, const void *module, const char *name,
                            struct definition *found)
{
    (void)unused;
    return library_search(look_in, &(struct lookup){module, name, found});
}

static void offer_symbol(void *survey, const char *name, uint64_t address, uint64_t size)
{
    survey_symbol(survey, name, address, size);
}

static bool survey_executable(const struct library *executable, void *survey)
{
    executable_each_function(executable, offer_symbol, survey);
    return true;
}

static uint8_t hex_digit(char letter)
{
    return (uint8_t)(letter <= '9' ? letter - '0' : letter - 'a' + 10);
}

static void read_variable(struct hook_list *list, const char *text)
{
    size_t size = strlen(text) / 2;

    for (size_t i = 0; i < size && size <= sizeof *list; i++)
        ((uint8_t *)list)[i] = (uint8_t)(hex_digit(text[2 * i]) << 4 | hex_digit(text[2 * i + 1]));
    if (list->count > MOST_HOOKS || list->heap_count > MOST_HOOKED_HEAPS ||
        size != offsetof(struct hook_list, specs) + list->count * sizeof *list->specs)
        list->count = list->heap_count = 0;
}

static bool locate(const struct library *library, void *context)
{
    struct hook_spec *spec = context;
    const uint8_t *start = (const uint8_t *)(library->base + spec->address);

    if (!(library_protection(library, start) & PROT_EXEC) ||
        !(library_protection(library, start + spec->size - 1) & PROT_EXEC) ||
        hook_checksum(start, spec->size) != spec->checksum)
        return false;
    spec->address = (uintptr_t)start;
    spec->checksum = 0;
    return true;
}

static void keep_heaps(struct hook_list *list, unsigned kept_heaps)
{
    uint32_t kept = 0;

    for (uint32_t i = 0; i < list->count; i++)
        if (kept_heaps >> list->specs[i].heap & 1)
            list->specs[kept++] = list->specs[i];
    list->count = kept;
}

// The variable is inherited by every program that the command runs. One that has a heap's functions
// that allocate, and not those that free, would seem to leak.
static void add_named(struct hook_list *list, const char *text)
{
    unsigned complete = (1U << MOST_HOOKED_HEAPS) - 1;

    read_variable(list, text);
    for (struct hook_spec *spec = list->specs; spec < list->specs + list->count; spec++) {
        spec->heap %= MOST_HOOKED_HEAPS;
        if (spec->entry || spec->signature.stack_words > MOST_STACK_WORDS ||
            spec->route != ROUTE_CAREFUL || !library_search(locate, spec))
            complete &= ~(1U << spec->heap);
    }
    keep_heaps(list, complete);
}

static unsigned heaps_in_session(const struct hook_list *list)
{
    unsigned set = 0;

    for (unsigned heap = 0; heap <= MALLOC_HOOKS; heap++)
        set |= (unsigned)session_picks_heap(hook_heap_name(list, heap)) << heap;
    return set;
}

void launch_hook_allocators(char **environment)
{
    static struct hook_list list;
    struct survey survey = {&list};

    if (presence_is_recorded())
        add_named(&list, presence_find_variable(environment, HOOKS_VARIABLE));
    survey_exports(&survey, find_definition, NULL);
    library_search(survey_executable, &survey);
    survey_finish(&survey);
    if (list.count == 0)
        return;

    keep_heaps(&list, heaps_in_session(&list));
    struct blocked_signals signals = system_block_signals();
    hooks_prepare(&list);
    hooks_install();
    system_unblock_signals(signals);
}
