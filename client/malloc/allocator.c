// Whatever was bound to another definition, such as the program's own operator new, stays so.
#include "client/malloc/allocator.h"

#include <string.h>

#include "client/loader/redirect.h"
#include "client/malloc/shim.h"
#include "client/malloc/wrappers.h"

static bool is_past_shim; // in the search for definitions
static struct library allocator;
static bool is_before_shim;                     // the allocator is
static uintptr_t lowest = UINTPTR_MAX, highest; // of the redirected functions

// A library that only watches malloc defines it too, and its new may lead anywhere.
static bool is_allocator(const struct library *library)
{
    return library_find(library, "malloc") &&
           (library_find(library, "mallocx") || library_find(library, "tc_malloc") ||
            library_find(library, "mi_malloc") || library_find(library, "__TBB_malloc_proxy"));
}

static bool releases(size_t row)
{
    return ENTRY_POINTS[row].signature.block;
}

// Names that share a definition share a wrapper, so that their addresses stay equal.
static uintptr_t replacement_for(size_t row)
{
    size_t first = 0;

    while (*WRAPPERS[first].original != *WRAPPERS[row].original || releases(first) != releases(row))
        first++;
    return (uintptr_t)WRAPPERS[first].function;
}

static void plan_definition(struct redirection *redirection, const struct library *library,
                            size_t row)
{
    ElfW(Sym) *symbol =
        *WRAPPERS[row].original ? NULL : library_find(library, ENTRY_POINTS[row].name);
    if (!symbol)
        return;

    uintptr_t address = library->base + symbol->st_value;
    *WRAPPERS[row].original = (wrapped_function *)address;
    lowest = address < lowest ? address : lowest;
    highest = address > highest ? address : highest;
    redirect_definition(redirection, library, symbol, replacement_for(row));
}

static bool plan_definitions(const struct library *library, void *redirection)
{
    // Calls within the executable go through no table. If its free() never reached us, blocks that
    // we counted would seem to leak.
    if (library->is_executable)
        return library_find(library, "free");
    if (library_holds(library, &next)) {
        is_past_shim = true;
        return false;
    }

    bool is_chosen = !allocator.symbols && is_allocator(library);
    if (is_chosen) {
        allocator = *library;
        is_before_shim = !is_past_shim;
    }
    if (!is_chosen && !is_past_shim)
        return false;
    for (size_t row = is_past_shim ? FAMILY_ENTRIES : 0;
         row < (is_chosen ? ENTRY_POINT_COUNT : STANDARD_ENTRIES); row++)
        plan_definition(redirection, library, row);
    return false;
}

// The row of a function that is being redirected, or -1.
static long row_named(const char *name)
{
    for (size_t row = 0; row < ENTRY_POINT_COUNT; row++)
        if (*WRAPPERS[row].original && strcmp(ENTRY_POINTS[row].name, name) == 0)
            return (long)row;
    return -1;
}

// Neither new nor an unsampled malloc() sets `forwarding`, so the allocator's calls to allocate
// from itself must not be counted at all. Returns where such a call should go, or 0 for any other.
static uintptr_t inner_target(const char *name)
{
    for (const struct inner_wrapper *inner = INNER_WRAPPERS; inner->name; inner++)
        if (strcmp(inner->name, name) == 0)
            return (uintptr_t)inner->wrapper.function;

    long row = row_named(name);
    uintptr_t original = row < 0 || releases((size_t)row) ? 0 : (uintptr_t)*WRAPPERS[row].original;
    return original && library_resolve(name) == original ? original : 0;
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

    long row = row_named(reference->name);
    return row < 0 || (uintptr_t)*WRAPPERS[row].original != bound ? bound
                                                                  : replacement_for((size_t)row);
}

static bool plan(struct redirection *redirection)
{
    library_search(plan_definitions, redirection);
    if (!highest)
        return false;

    for (const struct inner_wrapper *inner = INNER_WRAPPERS; inner->name; inner++)
        *inner->wrapper.original = (wrapped_function *)library_resolve(inner->name);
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
    if (is_before_shim) {
        module_find(allocator.symbols, &allocator_module);
        return true;
    }

    // jemalloc's aligned new reaches the shim unaided, but its sized delete does not.
    if (!is_redirected)
        module_find(allocator.symbols, &ignored_module);

    // A library between us and the allocator may build its malloc() on a redirected function.
    if (is_redirected && !library_holds(&allocator, next.malloc))
        wrappers_guard_next_malloc();
    return is_redirected;
}

bool allocator_stands_in_for_glibc(void)
{
    return allocator.symbols && !is_before_shim && library_holds(&allocator, next.malloc);
}
