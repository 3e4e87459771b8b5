#include "daemon/attach/custom_warnings.h"

#include <string.h>

#include "daemon/analysis/select/function_name.h"
#include "daemon/attach/functions/prototype.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/symbols/demangle.h"
#include "daemon/symbols/dwarf_frames.h"

static const char *consequence(const struct custom_function *function)
{
    return function->signature.block ? "the blocks that they free will seem to leak"
                                     : "what they allocate will be missing";
}

// Its name in the DWARF, where a private C++ function has no mangled one. The caller frees it.
static char *dwarf_name(const struct custom_match *match)
{
    struct unit_set *units = searched_module_units(&match->module->file);
    const char *symbol = match->symbol.name;
    Dwarf_Die die;
    const char *name =
        prototype_find(units, match->symbol.value, &die) ? dwarf_frames_symbol(units, &die) : NULL;

    return name ? memory_copy_text(name)
                : memory_format("%.*s", (int)demangle_stem_length(symbol), symbol);
}

// A call from another function of the heap would not have counted anyway.
static bool is_in_heap(const struct custom_search *search, const struct custom_match *callee,
                       const char *caller)
{
    bool is_found = false;

    array_for_each (match, &search->matches) {
        if (is_found || match->function->heap != callee->function->heap ||
            match->module != callee->module)
            continue;
        char *name = dwarf_name(match);
        is_found = strcmp(name, caller) == 0;
        free(name);
    }
    return is_found;
}

// A function that the match was inlined into, or NULL.
static const char *find_inliner(const struct custom_search *search,
                                const struct custom_match *match)
{
    struct inlining *inlining = &match->module->inlining;
    struct unit_set *units = searched_module_units(&match->module->file);
    const char *caller = NULL;
    if (!units)
        return NULL;

    struct unit *unit = unit_set_find(units, match->symbol.value);
    if (unit)
        inlining_add_unit(inlining, units, unit);
    inlining_add_module(inlining, units);

    char *name = dwarf_name(match);
    array_for_each (call, &inlining->calls)
        if (!caller && strcmp(call->callee, name) == 0 && !is_in_heap(search, match, call->caller))
            caller = call->caller;
    free(name);
    return caller;
}

static void warn_of_inlining(struct custom_search *search, const struct custom_function *function)
{
    const char *caller = NULL;

    array_for_each (match, &search->matches)
        if (!caller && match->function == function)
            caller = find_inliner(search, match);
    if (!caller)
        return;

    char *whole = demangle(caller);
    char *shortened = function_name_shorten(whole);
    error_print(
        "warning: %s was also inlined, as in %s; such calls are not seen, so %s; " NOINLINE_ADVICE,
        function->name, shortened, consequence(function));
    free(shortened);
    free(whole);
}

static bool is_hooked(const struct custom_search *search, const struct custom_match *clone)
{
    array_for_each (match, &search->matches)
        if (!match->is_clone && match->module == clone->module &&
            match->symbol.value == clone->symbol.value)
            return true;
    return false;
}

// Only the function calls its own split-off part, unless it was inlined, which DWARF would show.
static bool is_only_a_part(const struct custom_match *clone)
{
    const char *symbol = clone->symbol.name;
    Dwarf_Die die;

    return strncmp(symbol + demangle_stem_length(symbol), ".part", strlen(".part")) == 0 &&
           prototype_find(searched_module_units(&clone->module->file), clone->symbol.value, &die);
}

static void warn_of_clones(struct custom_search *search, const struct custom_function *function)
{
    array_for_each (match, &search->matches) {
        if (match->function == function && match->is_clone && !is_hooked(search, match) &&
            !is_only_a_part(match)) {
            error_print("warning: the compiler has also made %s; calls that go straight there are "
                        "not seen, so %s; mark %s __attribute__((noipa))",
                        match->symbol.name, consequence(function), function->name);
            return;
        }
    }
}

static void warn_of_namesakes(struct custom_search *search, const struct custom_function *function)
{
    enum { MOST_LISTED = 4 };
    char *places = memory_copy_text("");
    const char *first = NULL;
    bool are_apart = false;
    size_t count = 0;

    array_for_each (match, &search->matches) {
        if (match->function != function || match->is_clone)
            continue;
        const char *place =
            basename(match->symbol.source ? match->symbol.source : match->module->file.path);
        first = first ? first : place;
        are_apart |= strcmp(place, first) != 0;
        if (count++ <= MOST_LISTED)
            phrase_add(&places, ", ", "%s", count > MOST_LISTED ? "and more" : place);
    }
    if (are_apart)
        error_print("warning: %zu functions are called %s (in %s), and all are hooked; to pick "
                    "one, write %s:%s",
                    count, function->name, places, first, function->name);
    free(places);
}

void custom_warnings_print(struct custom_search *search, const struct custom_function *function)
{
    warn_of_namesakes(search, function);
    warn_of_inlining(search, function);
    warn_of_clones(search, function);
}
