// Frames and stacks as text, cut to fit the line.
#include <string.h>

#include "daemon/base/escape.h"
#include "daemon/base/memory.h"
#include "daemon/report/shared/wording.h"
#include "daemon/report/text/terminal.h"

// A name keeps this many columns, however long its place is.
enum { SHORTEST_NAME = 28 };

static void write_name_and_place(const struct terminal *terminal, const struct shown_frame *frame,
                                 size_t *room)
{
    char *place = wording_shown_place(frame);
    size_t wanted = *place ? escape_width(place) + 2 : 0;
    size_t spare = *room > SHORTEST_NAME ? *room - SHORTEST_NAME : 0;
    size_t kept = wanted < spare ? wanted : spare;

    *room -= kept;
    terminal_write_fitted(terminal, STYLE_PLAIN, "", frame->short_name, room);
    *room += kept;
    terminal_write_fitted(terminal, STYLE_FAINT, "  ", place, room);
    free(place);
}

void terminal_write_shown(const struct terminal *terminal, const struct shown_site *site,
                          size_t room)
{
    write_name_and_place(terminal, &site->frames[0], &room);
    terminal_write_fitted(terminal, STYLE_FAINT, " via ", site->via, &room);
    for (size_t i = 1; i < site->count; i++)
        terminal_write_fitted(terminal, STYLE_PLAIN, " ← ", site->frames[i].short_name, &room);
}

void terminal_write_calls(const struct terminal *terminal, const struct call_tree *tree,
                          uint32_t node, size_t callers, size_t room)
{
    struct shown_site site = shown_site_make(tree, node, callers);

    terminal_write_shown(terminal, &site, room);
    shown_site_free(&site);
}

static void write_frame(const struct terminal *terminal, const struct call_tree *tree,
                        uint32_t node, size_t room, bool is_site)
{
    static const char inlined[] = " (inlined)";
    struct shown_site site = shown_site_make(tree, node, 0);

    write_name_and_place(terminal, &site.frames[0], &room);
    if (call_tree_frame(tree, node)->is_inlined && room >= strlen(inlined)) {
        terminal_write(terminal, STYLE_FAINT, inlined);
        room -= strlen(inlined);
    }
    terminal_write_fitted(terminal, STYLE_FAINT, " via ", is_site ? site.via : "", &room);
    fputc('\n', terminal->stream);
    shown_site_free(&site);
}

void terminal_write_frame(const struct terminal *terminal, const struct call_tree *tree,
                          uint32_t node, size_t room)
{
    write_frame(terminal, tree, node, room, true);
}

void terminal_write_site(const struct terminal *terminal, const struct call_tree *tree,
                         uint32_t node, size_t callers)
{
    terminal_write_calls(terminal, tree, node, callers,
                         terminal_room(terminal, TERMINAL_FIGURES_WIDTH));
    fputc('\n', terminal->stream);
}

void terminal_write_stack(const struct terminal *terminal, const struct call_tree *tree,
                          uint32_t node, size_t most_frames)
{
    size_t room = terminal_room(terminal, TERMINAL_FIGURES_WIDTH);
    size_t depth = 1;

    write_frame(terminal, tree, node, room, true);
    for (; (node = call_tree_shown_caller(tree, node)); depth++) {
        if (depth >= most_frames)
            continue;
        fprintf(terminal->stream, "%*s", TERMINAL_FIGURES_WIDTH, "");
        terminal_write(terminal, STYLE_FAINT, "← ");
        write_frame(terminal, tree, node, room - 2, false);
    }
    if (depth > most_frames)
        terminal_write_faint_line(terminal, memory_format("%*s← %zu more", TERMINAL_FIGURES_WIDTH,
                                                          "", depth - most_frames));
}
