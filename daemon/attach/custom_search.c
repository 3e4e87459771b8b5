#include "daemon/attach/custom_search.h"

#include <errno.h>
#include <string.h>

#include "daemon/attach/functions/wanted_name.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/symbols/demangle.h"

void custom_search_open(struct custom_search *search, const struct module_file *files, size_t count,
                        const text_list *debug_folders)
{
    *search = (struct custom_search){0};
    array_for_each (folder, debug_folders)
        *array_push(&search->folders.paths) = memory_copy_text(*folder);
    *array_push(&search->folders.paths) = memory_copy_text(SYSTEM_DEBUG_FOLDER);

    for (size_t i = 0; i < count; i++) {
        struct custom_module *module = array_push(&search->modules);
        searched_module_open(&module->file, files[i].fd, files[i].path, &search->folders);
        module->bias = files[i].bias;
        if (i == 0)
            searched_module_add_debug_file(&module->file);
    }
}

void custom_search_close(struct custom_search *search)
{
    array_for_each (module, &search->modules) {
        inlining_free(&module->inlining);
        searched_module_close(&module->file);
    }
    array_for_each (path, &search->folders.paths)
        free(*path);
    array_free(&search->folders.paths);
    array_free(&search->modules);
    array_free(&search->matches);
}

static bool is_in_place(const struct custom_match *match)
{
    const char *place = match->function->place;
    const char *source = match->symbol.source;

    return !place || strcmp(basename(place), basename(match->module->file.path)) == 0 ||
           (source && strcmp(basename(place), basename(source)) == 0);
}

static bool is_new(const struct custom_search *search, const struct custom_match *match)
{
    array_for_each (other, &search->matches)
        if (other->function == match->function && other->module == match->module &&
            other->symbol.value == match->symbol.value)
            return false;
    return true;
}

static bool match_module(struct custom_search *search, const struct custom_function *function,
                         const struct wanted_name *name, struct custom_module *module)
{
    size_t before = search->matches.count;

    array_for_each (symbol, &module->file.functions) {
        enum name_match kind = wanted_name_match(name, symbol->name);
        struct custom_match match = {function, module, *symbol, kind == MATCH_CLONE};
        if (kind != MATCH_NONE && is_in_place(&match) && is_new(search, &match))
            *array_push(&search->matches) = match;
    }
    return search->matches.count > before;
}

// A library's debug file comes last, so that a private function of libc's cannot get in the way.
static bool match_modules(struct custom_search *search, const struct custom_function *function,
                          const struct wanted_name *name, bool uses_all_debug_files)
{
    size_t before = search->matches.count;

    array_for_each (module, &search->modules) {
        if (!uses_all_debug_files && !match_module(search, function, name, module))
            continue;
        searched_module_add_debug_file(&module->file);
        if (module->file.debug_file)
            match_module(search, function, name, module);
    }
    return search->matches.count > before;
}

static bool was_only_inlined(struct custom_module *module, const struct wanted_name *name)
{
    struct unit_set *units = searched_module_units(&module->file);

    if (units)
        inlining_add_module(&module->inlining, units);
    array_for_each (call, &module->inlining.calls)
        if (wanted_name_match(name, call->callee) != MATCH_NONE)
            return true;
    return false;
}

static char *suggest_names(const struct custom_search *search, struct wanted_name *name)
{
    char *text = memory_copy_text("");

    array_for_each (module, &search->modules)
        array_for_each (symbol, &module->file.functions)
            wanted_name_consider(name, symbol->name);
    for (size_t i = 0; i < MOST_NEAR_NAMES && name->near[i].text; i++)
        if (name->near[i].distance == name->near[0].distance)
            phrase_add(&text, " or ", "%s", name->near[i].text);
    return text;
}

static int refuse_unknown(struct custom_search *search, const struct custom_function *function,
                          struct wanted_name *name, struct error *error)
{
    struct custom_module *program = search->modules.items;
    const char *path = program ? program->file.path : "the program";

    if (function->place)
        return error_set(error, ENOENT,
                         "no symbol table shows a function %s in %s; name a library or the source "
                         "file of a static function, or leave '%s:' out",
                         function->name, function->place, function->place);
    if (program && was_only_inlined(program, name))
        return error_set(error, ENOENT, "%s was inlined wherever %s calls it; " NOINLINE_ADVICE,
                         function->name, path);

    char *near = suggest_names(search, name);
    error_set(error, ENOENT, "there is no function %s in %s or its libraries%s%s%s; %s",
              function->name, path, *near ? " (did you mean " : "", near, *near ? "?)" : "",
              !program || !program->file.binary ? "heaptap cannot read the program's file"
              : program->file.is_stripped
                  ? "the program is stripped, so install its debug file or give --debug-dir"
                  : "it may be inlined, private to a stripped library, or loaded later");
    free(near);
    return -ENOENT;
}

// "(int) const", or "" for a name from C or Rust.
static const char *parameter_list(const char *name)
{
    const char *next = strrchr(name, ')');

    if (!next || strpbrk(next, ":>"))
        return "";
    for (int depth = 1; depth > 0 && next > name; depth += (*next == ')') - (*next == '('))
        next--;
    return next;
}

// The instances of a template count as one function while their parameters are the same.
static bool have_same_parameters(const char *left_symbol, const char *right_symbol)
{
    char *left = demangle(left_symbol), *right = demangle(right_symbol);
    bool are_same = strcmp(parameter_list(left), parameter_list(right)) == 0;

    free(left);
    free(right);
    return are_same;
}

static bool is_repeated(const struct custom_match *matches, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (strcmp(matches[i].symbol.name, matches[index].symbol.name) == 0)
            return true;
    return false;
}

static int refuse_overloads(const struct custom_match *matches, size_t count, struct error *error)
{
    char *names = memory_copy_text("");
    size_t unlisted = 0;

    for (size_t i = 0; i < count; i++) {
        if (matches[i].is_clone || is_repeated(matches, i))
            continue;
        char *whole = demangle(matches[i].symbol.name);
        if (strlen(names) < sizeof error->text / 2)
            phrase_add(&names, ", ", "'%s' or %s", whole, matches[i].symbol.name);
        else
            unlisted++;
        free(whole);
    }
    if (unlisted)
        phrase_add(&names, ", ", "and %zu more", unlisted);
    error_set(error, EINVAL, "%s is overloaded; before the arguments, write one of: %s",
              matches->function->name, names);
    free(names);
    return -EINVAL;
}

static int check_matches(const struct custom_match *matches, size_t count, struct error *error)
{
    const char *name = matches->function->name;
    const struct custom_match *first = NULL;

    for (const struct custom_match *match = matches; match < matches + count; match++) {
        if (match->is_clone)
            continue;
        if (match->symbol.is_indirect)
            return error_set(error, EINVAL,
                             "%s in %s is an indirect function, which only picks another; name "
                             "the one that it picks",
                             name, match->module->file.path);
        if (first && !have_same_parameters(first->symbol.name, match->symbol.name))
            return refuse_overloads(matches, count, error);
        first = first ? first : match;
    }
    if (!first)
        return error_set(error, EINVAL,
                         "the compiler has replaced %s with %s, whose arguments may "
                         "differ; " NOINLINE_ADVICE,
                         name, matches->symbol.name);
    return 0;
}

int custom_search_add(struct custom_search *search, const struct custom_function *function,
                      struct error *error)
{
    struct wanted_name name = wanted_name_create(function->name);
    size_t first = search->matches.count;

    int result =
        match_modules(search, function, &name, false) ||
                match_modules(search, function, &name, true)
            ? check_matches(search->matches.items + first, search->matches.count - first, error)
            : refuse_unknown(search, function, &name, error);
    wanted_name_free(&name);
    return result;
}
