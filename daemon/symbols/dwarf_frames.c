#include "daemon/symbols/dwarf_frames.h"

#include <dwarf.h>
#include <string.h>

#include "common/text.h"
#include "daemon/base/memory.h"
#include "daemon/symbols/demangle.h"

enum { MOST_REFERENCES = 16, MOST_QUALIFIERS = 32 };

struct declaration {
    Dwarf_Die die;
    const char *name, *linkage_name;
};

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

// An instance refers to its definition and that to its declaration; the names are on any of them.
static struct declaration find_declaration(struct unit_set *units, const Dwarf_Die *die)
{
    struct declaration found = {*die};

    for (int i = 0; i < MOST_REFERENCES; i++) {
        if (!found.name)
            found.name = text_of(&found.die, DW_AT_name);
        if (!found.linkage_name)
            found.linkage_name = text_of(&found.die, DW_AT_linkage_name);
        if (!found.linkage_name)
            found.linkage_name = text_of(&found.die, DW_AT_MIPS_linkage_name);

        Dwarf_Die next;
        if (!unit_set_follow(units, &found.die, DW_AT_abstract_origin, &next) &&
            !unit_set_follow(units, &found.die, DW_AT_specification, &next))
            break;
        found.die = next;
    }
    return found;
}

static bool has_mangled_name(const struct declaration *declaration)
{
    return declaration->linkage_name && demangle_is_mangled(declaration->linkage_name);
}

static char *scope_name(struct declaration *scope, const char *member)
{
    int tag = dwarf_tag(&scope->die);

    if (tag == DW_TAG_subprogram && has_mangled_name(scope))
        return demangle(scope->linkage_name);
    if (scope->name)
        return memory_copy_text(scope->name);
    if (tag == DW_TAG_namespace)
        return memory_copy_text("(anonymous namespace)");
    bool is_lambda = strncmp(member, "operator()", strlen("operator()")) == 0;
    return memory_copy_text(is_lambda ? "{lambda}" : "{unnamed type}");
}

// gcc gives no linkage name to a C++ function that is private to its file.
static char *qualified_name(struct unit_set *units, struct declaration scope)
{
    char *name = memory_copy_text(scope.name);

    for (int i = 0; i < MOST_QUALIFIERS; i++) {
        struct unit *unit = unit_set_owner(units, &scope.die);
        Dwarf_Die parent;
        if (!unit || !unit_index_parent(&unit->index, &scope.die, &parent))
            break;

        scope = find_declaration(units, &parent);
        char *qualifier = scope_name(&scope, name);
        char *longer = memory_format("%s::%s", qualifier, name);
        free(qualifier);
        free(name);
        name = longer;

        if (dwarf_tag(&scope.die) == DW_TAG_subprogram && has_mangled_name(&scope))
            break;
    }
    return name;
}

static const char *symbol_of(const struct declaration *declaration)
{
    return declaration->linkage_name ? declaration->linkage_name : declaration->name;
}

const char *dwarf_frames_symbol(struct unit_set *units, const Dwarf_Die *die)
{
    struct declaration declaration = find_declaration(units, die);
    return symbol_of(&declaration);
}

static void name_frame(struct source_frame *frame, struct unit_set *units, const Dwarf_Die *die)
{
    struct declaration declaration = find_declaration(units, die);

    frame->symbol = symbol_of(&declaration);
    if (declaration.name && !has_mangled_name(&declaration))
        frame->function = qualified_name(units, declaration);
}

static void place_frame(struct source_frame *frame, struct unit *unit, const char *file,
                        uint32_t line)
{
    if (!file)
        return;

    const char *built_in = text_of(&unit->root, DW_AT_comp_dir);
    bool is_relative = file[0] != '/' && built_in && built_in[0] == '/';
    frame->file = is_relative ? memory_format("%s/%s", built_in, file) : memory_copy_text(file);
    frame->line = line;
}

static void place_at_call(struct source_frame *frame, struct unit *unit, Dwarf_Die *call)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file, line = 0;
    Dwarf_Files *files;

    dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line);
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file) == 0 &&
        dwarf_getsrcfiles(&unit->root, &files, NULL) == 0)
        place_frame(frame, unit, dwarf_filesrc(files, file, NULL, NULL), (uint32_t)line);
}

static void place_at_address(struct source_frame *frame, struct unit *unit, uint64_t address)
{
    if (address < unit->index.discarded_end)
        return;

    Dwarf_Line *row = dwarf_getsrc_die(&unit->root, address);
    int line;
    if (dwarf_lineno(row, &line) == 0)
        place_frame(frame, unit, dwarf_linesrc(row, NULL, NULL), (uint32_t)line);
}

// The tests that <heaptap/heap_profile.h> inlines are no part of the program's stack.
static bool is_inline_report(struct unit_set *units, const Dwarf_Die *call)
{
    const char *name = find_declaration(units, call).name;
    return name && text_matches("AHeapProfile_report*", name);
}

size_t dwarf_frames_find(struct unit_set *units, uint64_t address, struct source_frame *frames)
{
    struct unit *unit = unit_set_find(units, address);
    if (!unit)
        return 0;

    Dwarf_Die calls[MOST_FRAMES + 1];
    size_t count = unit_index_calls(&unit->index, address, calls, COUNT_OF(calls));

    // Assembly has lines and no functions. A skeleton has too, when its other half is missing.
    if (count == 0) {
        frames[0] = (struct source_frame){0};
        place_at_address(&frames[0], unit, address);
        return 1;
    }

    size_t kept = count < MOST_FRAMES ? count : MOST_FRAMES;
    if (kept == count && count > 1 && is_inline_report(units, &calls[count - 1]))
        kept--;
    for (size_t i = 0; i < kept; i++) {
        frames[i] = (struct source_frame){0};
        name_frame(&frames[i], units, &calls[i]);
        if (i + 1 < count)
            place_at_call(&frames[i], unit, &calls[i + 1]);
        else
            place_at_address(&frames[i], unit, address);
    }
    return kept;
}
