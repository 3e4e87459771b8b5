// Frames and stacks as text, clipped to fit the line.
#include <string.h>

#include "daemon/base/escape.h"
#include "daemon/base/memory.h"
#include "daemon/report/shared/wording.h"
#include "daemon/report/text/terminal.h"

// A name keeps this many columns, however long its place is.
enum { SHORTEST_NAME = 28 };

// A frame that is named after its file needs only its line. The caller frees the text.
static char *place_of(const struct call_tree *tree, uint32_t node)
{
    const struct frame *frame = call_tree_frame(tree, node);
    const char *file = basename(profile_text(tree->selection->profile, frame->file));
    bool with_line = frame->line && !tree->nodes.items[node].has_many_lines;

    if (with_line && strcmp(call_tree_function(tree, node)->name, file) == 0)
        return memory_format("line %u", frame->line);
    return wording_place(&tree->frames, tree->nodes.items[node].frame, with_line);
}

static void write_name_and_place(const struct terminal *terminal, const struct call_tree *tree,
                                 uint32_t node, size_t *room)
{
    char *place = place_of(tree, node);
    size_t wanted = *place ? escape_width(place) + 2 : 0;
    size_t spare = *room > SHORTEST_NAME ? *room - SHORTEST_NAME : 0;
    size_t kept = wanted < spare ? wanted : spare;

    *room -= kept;
    terminal_write_fitted(terminal, STYLE_PLAIN, "", call_tree_function(tree, node)->short_name,
                          room);
    *room += kept;
    terminal_write_fitted(terminal, STYLE_FAINT, "  ", place, room);
    free(place);
}

void terminal_write_frame(const struct terminal *terminal, const struct call_tree *tree,
                          uint32_t node, size_t room)
{
    static const char inlined[] = " (inlined)";

    write_name_and_place(terminal, tree, node, &room);
    if (call_tree_frame(tree, node)->is_inlined && room >= strlen(inlined))
        terminal_write(terminal, STYLE_FAINT, inlined);
    fputc('\n', terminal->stream);
}

void terminal_write_calls(const struct terminal *terminal, const struct call_tree *tree,
                          uint32_t node, size_t callers, size_t room)
{
    write_name_and_place(terminal, tree, node, &room);
    for (size_t i = 0; i < callers && (node = call_tree_shown_caller(tree, node)); i++)
        terminal_write_fitted(terminal, STYLE_PLAIN, " ← ",
                              call_tree_function(tree, node)->short_name, &room);
}

void terminal_write_site(const struct terminal *terminal, const struct call_tree *tree,
                         uint32_t node, size_t callers)
{
    terminal_write_calls(terminal, tree, node, callers, TERMINAL_NAMES_WIDTH);
    fputc('\n', terminal->stream);
}

void terminal_write_stack(const struct terminal *terminal, const struct call_tree *tree,
                          uint32_t node, size_t most_frames)
{
    size_t depth = 1;

    terminal_write_frame(terminal, tree, node, TERMINAL_NAMES_WIDTH);
    for (; (node = call_tree_shown_caller(tree, node)); depth++) {
        if (depth >= most_frames)
            continue;
        fprintf(terminal->stream, "%*s", TERMINAL_FIGURES_WIDTH, "");
        terminal_write(terminal, STYLE_FAINT, "← ");
        terminal_write_frame(terminal, tree, node, TERMINAL_NAMES_WIDTH - 2);
    }
    if (depth > most_frames)
        terminal_write_faint_line(terminal, memory_format("%*s← %zu more", TERMINAL_FIGURES_WIDTH,
                                                          "", depth - most_frames));
}
