#include "daemon/symbols/unit_index.h"

#include <dwarf.h>

enum { DEEPEST_SCOPE = 64, DEEPEST_BLOCK = 512 };

// A walk never goes back in the file, so damaged sibling links cannot make it repeat itself.
static bool advance(const void **position, const Dwarf_Die *die)
{
    if ((const char *)die->addr <= (const char *)*position)
        return false;
    *position = die->addr;
    return true;
}

static bool is_scope(int tag)
{
    return tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_module ||
           tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type ||
           tag == DW_TAG_enumeration_type;
}

static bool is_block(int tag)
{
    return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

static void add_function(struct unit_index *index, Dwarf_Die *die, size_t scope)
{
    for (struct die_ranges ranges = {die, index->split}; die_ranges_next(&ranges);) {
        if (ranges.start == 0 && ranges.end > index->discarded_end)
            index->discarded_end = ranges.end;
        range_index_add(&index->functions, ranges.start, ranges.end, scope);
    }
}

static void add_children(struct unit_index *index, Dwarf_Die *die, uint32_t parent, int depth,
                         const void **position)
{
    Dwarf_Die child;
    if (depth > DEEPEST_SCOPE || dwarf_child(die, &child) != 0)
        return;

    do {
        if (!advance(position, &child))
            return;

        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_subprogram && !dwarf_hasattr(&child, DW_AT_declaration))
            add_function(index, &child, index->scopes.count);

        if (is_scope(tag)) {
            *array_push(&index->scopes) = (struct unit_scope){child, parent};
            add_children(index, &child, (uint32_t)index->scopes.count, depth + 1, position);
        } else if (is_block(tag)) {
            add_children(index, &child, parent, depth + 1, position);
        }
    } while (dwarf_siblingof(&child, &child) == 0);
}

void unit_index_build(struct unit_index *index, Dwarf_Die *root, const struct dwarf_split *split)
{
    const void *position = root->addr;

    *index = (struct unit_index){.split = split};
    add_children(index, root, 0, 0, &position);
    range_index_sort(&index->functions);
}

void unit_index_free(struct unit_index *index)
{
    array_free(&index->scopes);
    range_index_free(&index->functions);
}

struct call_search {
    const struct dwarf_split *split;
    uint64_t address;
    const void *position;
};

static bool holds_address(const struct call_search *search, Dwarf_Die *die)
{
    for (struct die_ranges ranges = {die, search->split}; die_ranges_next(&ranges);)
        if (ranges.start <= search->address && search->address < ranges.end)
            return true;
    return false;
}

// Blocks are searched whatever their ranges say, since those do not always cover their calls'.
static bool find_call(struct call_search *search, Dwarf_Die *die, int depth, Dwarf_Die *call)
{
    Dwarf_Die child;
    if (depth > DEEPEST_BLOCK || dwarf_child(die, &child) != 0)
        return false;

    do {
        if (!advance(&search->position, &child))
            return false;

        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_inlined_subroutine && holds_address(search, &child)) {
            *call = child;
            return true;
        }
        if (is_block(tag) && find_call(search, &child, depth + 1, call))
            return true;
    } while (dwarf_siblingof(&child, &child) == 0);
    return false;
}

size_t unit_index_calls(const struct unit_index *index, uint64_t address, Dwarf_Die *calls,
                        size_t capacity)
{
    const struct range *function = range_index_find(&index->functions, address, NULL);
    if (!function)
        return 0;

    calls[0] = index->scopes.items[function->value].die;
    struct call_search search = {index->split, address, calls[0].addr};
    size_t count = 1;
    while (count < capacity && find_call(&search, &calls[count - 1], 0, &calls[count]))
        count++;
    return count;
}

static int compare_with_scope(const void *die, const void *scope)
{
    const char *left = ((const Dwarf_Die *)die)->addr;
    const char *right = ((const struct unit_scope *)scope)->die.addr;
    return (left > right) - (left < right);
}

bool unit_index_parent(const struct unit_index *index, const Dwarf_Die *die, Dwarf_Die *parent)
{
    if (index->scopes.count == 0)
        return false;

    const struct unit_scope *scope =
        bsearch(die, index->scopes.items, index->scopes.count, sizeof *scope, compare_with_scope);
    if (!scope || !scope->parent)
        return false;

    *parent = index->scopes.items[scope->parent - 1].die;
    return true;
}
