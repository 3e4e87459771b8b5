// Whatever was bound to another definition, such as the program's own operator new, stays so.
#include "client/malloc/allocator.h"

#include <string.h>

#include "client/loader/redirect.h"
#include "client/malloc/shim.h"
#include "client/malloc/wrappers.h"

static bool is_past_shim; // in the search for definitions
static struct library allocator;
static uintptr_t lowest = UINTPTR_MAX, highest; // of the redirected functions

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

static void plan_definition(struct redirection *redirection, const struct library *library,
                            const struct wrapper *wrapper)
{
    ElfW(Sym) *symbol = *wrapper->original ? NULL : library_find(library, wrapper->name);
    if (!symbol)
        return;

    uintptr_t address = library->base + symbol->st_value;
    *wrapper->original = (entry_point *)address;
    lowest = address < lowest ? address : lowest;
    highest = address > highest ? address : highest;
    redirect_definition(redirection, library, symbol, replacement_for(wrapper));
}

static bool plan_definitions(const struct library *library, void *redirection)
{
    // If free() never reaches us, blocks that we counted would seem to leak.
    if (!is_past_shim) {
        is_past_shim = library_holds(library, &next);
        return library->is_executable ? library_find(library, "free") != NULL
                                      : is_allocator(library);
    }

    bool is_chosen = !allocator.symbols && is_allocator(library);
    if (is_chosen)
        allocator = *library;
    for (size_t i = 0; i < (is_chosen ? WRAPPER_COUNT : STANDARD_WRAPPER_COUNT); i++)
        if (WRAPPERS[i].role != ROLE_INNER)
            plan_definition(redirection, library, &WRAPPERS[i]);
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
        wrapper->role == ROLE_ALLOCATES && library_resolve(name) == (uintptr_t)*wrapper->original;
    return is_own ? (uintptr_t)*wrapper->original : 0;
}

static uintptr_t target_of(const struct reference *reference)
{
    uintptr_t bound = reference->value;

    if (reference->library->symbols == allocator.symbols && reference->is_call) {
        uintptr_t target = inner_target(reference->name);
        if (target)
            return target;
    }
    if (bound < lowest || bound > highest)
        return bound;

    const struct wrapper *wrapper = wrapper_named(reference->name);
    if (!wrapper || wrapper->role == ROLE_INNER || (uintptr_t)*wrapper->original != bound)
        return bound;
    return replacement_for(wrapper);
}

static bool plan(struct redirection *redirection)
{
    library_search(plan_definitions, redirection);
    if (!highest)
        return false;

    for (size_t i = 0; i < WRAPPER_COUNT; i++)
        if (WRAPPERS[i].role == ROLE_INNER)
            *WRAPPERS[i].original = (entry_point *)library_resolve(WRAPPERS[i].name);
    redirect_references(redirection, target_of);
    return true;
}

// An allocator that we do not know may have an operator new that never calls malloc().
static bool has_own_new(void)
{
    return next.may_nest && module_holds(&allocator_module, (void *)library_resolve("_Znwm"));
}

bool allocator_redirect(void)
{
    bool is_redirected = redirect(plan);

    if (!allocator.symbols)
        return !has_own_new();

    // jemalloc's aligned new reaches the shim unaided, but its sized delete does not.
    if (!is_redirected)
        module_find(allocator.symbols, &ignored_module);

    // A library between us and the allocator may build its malloc() on a redirected function.
    if (is_redirected && !library_holds(&allocator, next.malloc))
        wrappers_guard_next_malloc();
    return is_redirected;
}
