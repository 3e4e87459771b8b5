// A function is redirected in two places: its entry in the symbol table of the module that defines
// it, which lazy binding, dlopen() and dlsym() read, and the words that are bound to it already.
// Whatever was bound to another definition, such as the program's own operator new, stays so.
#include "client/malloc/redirect.h"

#include <string.h>
#include <sys/mman.h>

#include "client/malloc/patches.h"
#include "client/malloc/shim.h"
#include "client/malloc/wrappers.h"

struct plan {
    bool is_past_shim; // in the search for definitions
    struct library allocator;
    uintptr_t lowest, highest; // of the redirected functions
    struct patches patches;
};

struct lookup {
    const char *name;
    uintptr_t address;
};

static bool holds(const struct library *library, const void *address)
{
    return library_protection(library, address) != PROT_NONE;
}

static bool look_up(const struct library *library, void *context)
{
    struct lookup *lookup = context;
    const ElfW(Sym) *symbol = library_find(library, lookup->name);

    if (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
        lookup->address = library->base + symbol->st_value;
    return symbol;
}

// Where a call goes, or 0. dlsym() would give the executable's stub if that takes the address.
static uintptr_t winner_of(const char *name)
{
    struct lookup lookup = {name};

    library_search(look_up, &lookup);
    return lookup.address;
}

// A library that only watches malloc defines it too, and its new may lead anywhere.
static bool is_allocator(const struct library *library)
{
    return library_find(library, "malloc") &&
           (library_find(library, "mallocx") || library_find(library, "tc_malloc") ||
            library_find(library, "mi_malloc"));
}

// Names that share a definition share a wrapper, so that their addresses stay equal.
static uintptr_t replacement_for(const struct wrapper *wrapper)
{
    const struct wrapper *first = WRAPPERS;

    while (*first->original != *wrapper->original || first->role != wrapper->role)
        first++;
    return (uintptr_t)first->function;
}

static void plan_symbol(struct plan *plan, const struct library *library,
                        const struct wrapper *wrapper)
{
    ElfW(Sym) *symbol = *wrapper->original ? NULL : library_find(library, wrapper->name);
    if (!symbol)
        return;

    // The value of an indirect function is the code that picks it.
    if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
        plan->patches.is_impossible = true;

    uintptr_t address = library->base + symbol->st_value;
    *wrapper->original = (entry_point *)address;
    plan->lowest = address < plan->lowest ? address : plan->lowest;
    plan->highest = address > plan->highest ? address : plan->highest;
    patches_add(&plan->patches, library, &symbol->st_value,
                replacement_for(wrapper) - library->base);
}

static bool plan_symbols(const struct library *library, void *context)
{
    struct plan *plan = context;

    // If free() never reaches us, blocks that we counted would seem to leak.
    if (!plan->is_past_shim) {
        plan->is_past_shim = holds(library, &next);
        return library->is_executable ? library_find(library, "free") != NULL
                                      : is_allocator(library);
    }

    bool is_chosen = !plan->allocator.symbols && is_allocator(library);
    if (is_chosen)
        plan->allocator = *library;
    for (size_t i = 0; i < (is_chosen ? WRAPPER_COUNT : STANDARD_WRAPPER_COUNT); i++)
        if (WRAPPERS[i].role != ROLE_INNER)
            plan_symbol(plan, library, &WRAPPERS[i]);
    return false;
}

static const struct wrapper *wrapper_named(const char *name)
{
    for (size_t i = 0; i < WRAPPER_COUNT; i++)
        if (*WRAPPERS[i].original && strcmp(WRAPPERS[i].name, name) == 0)
            return &WRAPPERS[i];
    return NULL;
}

// Neither new nor an unsampled malloc() sets `forwarding`, so the allocator's calls to allocate
// from itself must not be counted at all. Returns where such a call should go, or 0 for any other.
static uintptr_t inner_target(const char *name)
{
    const struct wrapper *wrapper = wrapper_named(name);
    if (!wrapper)
        return 0;

    if (wrapper->role == ROLE_INNER)
        return (uintptr_t)wrapper->function;
    bool is_own =
        wrapper->role == ROLE_ALLOCATES && winner_of(name) == (uintptr_t)*wrapper->original;
    return is_own ? (uintptr_t)*wrapper->original : 0;
}

static uintptr_t target_of(const struct plan *plan, const struct library *library,
                           const ElfW(Rela) * relocation, uintptr_t bound)
{
    if (library->symbols == plan->allocator.symbols && relocation_is_call(relocation)) {
        uintptr_t target = inner_target(library_name_of(library, relocation));
        if (target)
            return target;
    }
    if (bound < plan->lowest || bound > plan->highest)
        return bound;

    const struct wrapper *wrapper = wrapper_named(library_name_of(library, relocation));
    if (!wrapper || wrapper->role == ROLE_INNER || (uintptr_t)*wrapper->original != bound)
        return bound;
    return replacement_for(wrapper);
}

static void plan_relocations(struct plan *plan, const struct library *library,
                             struct relocations relocations)
{
    for (size_t i = 0; i < relocations.count; i++) {
        const ElfW(Rela) *relocation = &relocations.entries[i];
        if (!relocation_is_pointer(relocation))
            continue;

        uintptr_t *word = (uintptr_t *)(library->base + relocation->r_offset);
        uintptr_t target = target_of(plan, library, relocation, *word);
        if (target != *word)
            patches_add(&plan->patches, library, word, target);
    }
}

static bool plan_bound_words(const struct library *library, void *context)
{
    if (!holds(library, &next)) {
        plan_relocations(context, library, library->data);
        plan_relocations(context, library, library->calls);
    }
    return false;
}

bool redirect_allocator(void)
{
    struct plan plan = {.lowest = UINTPTR_MAX};

    library_search(plan_symbols, &plan);
    if (!plan.highest)
        return true;

    for (size_t i = 0; i < WRAPPER_COUNT; i++)
        if (WRAPPERS[i].role == ROLE_INNER)
            *WRAPPERS[i].original = (entry_point *)winner_of(WRAPPERS[i].name);
    library_search(plan_bound_words, &plan);

    bool is_redirected = patches_apply(&plan.patches);
    if (!plan.allocator.symbols)
        return true;

    // jemalloc's aligned new reaches the shim unaided, but its sized delete does not.
    if (!is_redirected)
        shim_ignore_module(plan.allocator.symbols);

    // A library between us and the allocator may build its malloc() on a redirected function.
    if (is_redirected && !holds(&plan.allocator, next.malloc))
        wrappers_guard_next_malloc();
    return is_redirected;
}
