#include "daemon/attach/functions/inlining.h"

#include <dwarf.h>

#include "daemon/symbols/dwarf_frames.h"

enum { MOST_BYTES_READ = 32 << 20, DEEPEST_DIE = 512 };

struct walk {
    struct inlining *inlining;
    struct unit_set *units;
    const char *position; // it never goes back, so damaged links cannot make the walk repeat
};

static void add_children(struct walk *walk, Dwarf_Die *parent, const char *caller, int depth)
{
    Dwarf_Die die;

    if (depth > DEEPEST_DIE || dwarf_child(parent, &die) != 0)
        return;
    do {
        if ((const char *)die.addr <= walk->position)
            return;
        walk->position = die.addr;

        int tag = dwarf_tag(&die);
        const char *callee =
            tag == DW_TAG_inlined_subroutine ? dwarf_frames_symbol(walk->units, &die) : NULL;
        if (callee && caller)
            *array_push(&walk->inlining->calls) = (struct inlined_call){callee, caller};

        if (tag != DW_TAG_subprogram)
            add_children(walk, &die, caller, depth + 1);
        else if (!dwarf_hasattr(&die, DW_AT_declaration))
            add_children(walk, &die, dwarf_frames_symbol(walk->units, &die), depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static void add_root(struct inlining *inlining, struct unit_set *units, Dwarf_Die *root)
{
    array_for_each (read, &inlining->read_units)
        if (*read == root->addr)
            return;
    *array_push(&inlining->read_units) = root->addr;
    add_children(&(struct walk){inlining, units, root->addr}, root, NULL, 0);
}

void inlining_add_unit(struct inlining *inlining, struct unit_set *units, struct unit *unit)
{
    add_root(inlining, units, unit->split ? &unit->split->root : &unit->root);
}

void inlining_add_module(struct inlining *inlining, struct unit_set *units)
{
    Dwarf_Die root;

    for (Dwarf_Off offset = 0, next;
         offset < MOST_BYTES_READ && unit_set_read_root(units, offset, &root, &next); offset = next)
        add_root(inlining, units, &root);
}

void inlining_free(struct inlining *inlining)
{
    array_free(&inlining->calls);
    array_free(&inlining->read_units);
}
