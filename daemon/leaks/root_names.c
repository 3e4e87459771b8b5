#include "daemon/leaks/root_names.h"

#include <stdio.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/profile/profile.h"
#include "daemon/symbols/demangle.h"
#include "daemon/symbols/variables.h"

// Roots that are too many to tell apart share the last number.
static uint16_t number_of(struct root_names *names, const struct scan_root *root)
{
    __typeof__(names->scan->roots) *roots = &names->scan->roots;
    uint64_t hash = hash_bytes(root, sizeof *root);

    table_for_each_match (match, &names->index, hash)
        if (memcmp(&roots->items[match.index], root, sizeof *root) == 0)
            return (uint16_t)match.index;
    if (roots->count < MOST_ROOTS - 1) {
        table_add(&names->index, hash, (uint32_t)roots->count);
        *array_push(roots) = *root;
    } else if (roots->count < MOST_ROOTS) {
        *array_push(roots) = (struct scan_root){ROOT_UNKNOWN, PROFILE_NONE};
    }
    return (uint16_t)(roots->count - 1);
}

static struct scan_root make_root(enum root_kind kind, const char *name)
{
    struct scan_root root = {kind, PROFILE_NONE};

    snprintf(root.name, sizeof root.name, "%s", name);
    return root;
}

static uint16_t remember(struct root_names *names, const struct scan_root *root)
{
    names->has_last = true;
    return names->last_number = number_of(names, root);
}

static uint16_t name_fixed(void *context, uint64_t address)
{
    struct root_names *names = context;

    (void)address;
    return names->has_last ? names->last_number : remember(names, &names->root);
}

struct root_namer root_names_fixed(struct root_names *names, enum root_kind kind, const char *name)
{
    variables_close(names->variables);
    names->variables = NULL;
    names->has_last = false;
    names->root = make_root(kind, name);
    return (struct root_namer){name_fixed, names};
}

static uint16_t name_global(void *context, uint64_t address)
{
    struct root_names *names = context;
    const struct mapping *mapping = names->module->mapping;

    if (!names->variables) {
        char *path = memory_format("/proc/%d/root%s", names->scan->facts.pid, mapping->name);
        names->variables = variables_open(path, mapping->name);
        free(path);
    }

    const char *symbol = names->module->is_measured
                             ? variables_find(names->variables, address - names->module->bias)
                             : NULL;
    if (names->has_last && symbol == names->last_symbol)
        return names->last_number;
    names->last_symbol = symbol;
    if (!symbol)
        return remember(names, &names->root);

    char *name = demangle(symbol);
    struct scan_root root = make_root(ROOT_GLOBAL, name);
    free(name);
    return remember(names, &root);
}

struct root_namer root_names_of_module(struct root_names *names, const struct module_data *module)
{
    root_names_fixed(names, ROOT_MODULE, basename(module->mapping->name));
    names->module = module;
    return (struct root_namer){name_global, names};
}

static int compare_with_mapping(const void *address, const void *mapping)
{
    const struct range *range = &((const struct scan_mapping *)mapping)->range;

    return (*(const uint64_t *)address >= range->end) - (*(const uint64_t *)address < range->start);
}

static uint16_t name_mapping(void *context, uint64_t address)
{
    struct root_names *names = context;
    const struct scan *scan = names->scan;
    const struct scan_mapping *mapping =
        scan->mappings.count ? bsearch(&address, scan->mappings.items, scan->mappings.count,
                                       sizeof *mapping, compare_with_mapping)
                             : NULL;
    uint32_t site = mapping && !mapping->is_allocators ? mapping->site : PROFILE_NONE;

    if (names->has_last && site == names->root.site)
        return names->last_number;
    names->root.site = site;
    return remember(names, &names->root);
}

struct root_namer root_names_of_mapping(struct root_names *names, const char *name)
{
    root_names_fixed(names, ROOT_MAPPING, name);
    return (struct root_namer){name_mapping, names};
}

void root_names_free(struct root_names *names)
{
    variables_close(names->variables);
    table_free(&names->index);
}
