#include "daemon/report/svg/picture.h"

#include <string.h>

#include "daemon/base/escape.h"

enum {
    MARGIN = 16,
    WIDTH = PICTURE_GRAPH_WIDTH + 2 * MARGIN,
    ROW = 19,
    LINE = 19,
    PADDING = 4,
    LONGEST_TITLE = 110,
    LINE_BYTES = 165,
};

static const double CHARACTER_WIDTH = 6.7;

static const char STYLE[] =
    "text{font:13px system-ui,sans-serif;fill:#59636e}"
    ".title{font-size:17px;font-weight:600;fill:#1f2328}"
    ".heap{font-size:14px;font-weight:600;fill:#1f2328}"
    ".warning,.finding{fill:#a33c00;font-weight:600}"
    "g text{font:11px ui-monospace,Menlo,'DejaVu Sans Mono',monospace;fill:#231a10}"
    "g:hover rect{stroke:#1f2328}";

static void write_line(struct picture *picture, const char *class, const char *text, size_t limit)
{
    picture->height += LINE;
    fprintf(picture->body.stream, "<text class=\"%s\" x=\"%d\" y=\"%zu\">", class, MARGIN,
            picture->height - PADDING);
    escape_write_clipped(picture->body.stream, ESCAPE_MARKUP, text, limit);
    fputs("</text>\n", picture->body.stream);
}

// Writes a text over as many lines as it needs, and frees it.
static void write_paragraph(struct picture *picture, const char *class, char *text)
{
    char *line = text;

    for (char *space; strlen(line) > LINE_BYTES && (space = memrchr(line, ' ', LINE_BYTES));) {
        *space = '\0';
        write_line(picture, class, line, SIZE_MAX);
        line = space + 1;
    }
    if (*line)
        write_line(picture, class, line, SIZE_MAX);
    free(text);
}

void picture_write_heading(struct picture *picture, char *text)
{
    picture->height += MARGIN;
    write_paragraph(picture, "heap", text);
}

void picture_write_note(struct picture *picture, char *text)
{
    write_paragraph(picture, "note", text);
}

void picture_write_notices(struct picture *picture, notice_list notices)
{
    array_for_each (notice, &notices)
        write_paragraph(picture, notice_kind(notice),
                        memory_format("%s: %s", notice_kind(notice), notice->text));
    notices_free(&notices);
}

void picture_write_box(struct picture *picture, struct picture_box box)
{
    size_t top = picture->height + PADDING + (size_t)box.depth * ROW;
    double left = MARGIN + PICTURE_GRAPH_WIDTH * box.left;
    double width = PICTURE_GRAPH_WIDTH * box.width;
    double room = (width - 2 * PADDING) / CHARACTER_WIDTH;
    FILE *stream = picture->body.stream;

    fputs("<g><title>", stream);
    escape_write(stream, ESCAPE_MARKUP, box.name);
    fputs(box.is_inlined ? " (inlined)" : "", stream);
    fputs(*box.figures ? "\n" : "", stream);
    escape_write(stream, ESCAPE_MARKUP, box.figures);
    free(box.figures);

    fprintf(stream,
            "</title><rect x=\"%.1f\" y=\"%zu\" width=\"%.1f\" height=\"%d\" rx=\"2\" "
            "fill=\"#%06x\"/>",
            left, top, width > 2 ? width - 1 : width, ROW - 1, box.colour);
    if (room >= 3) {
        fprintf(stream, "<text x=\"%.1f\" y=\"%zu\">", left + PADDING, top + ROW - 6);
        escape_write_clipped(stream, ESCAPE_MARKUP, box.label, (size_t)room);
        fputs("</text>", stream);
    }
    fputs("</g>\n", stream);
    if (box.depth >= picture->depth)
        picture->depth = box.depth + 1;
}

void picture_end_graph(struct picture *picture)
{
    picture->height += PADDING + (size_t)picture->depth * ROW;
    picture->depth = 0;
}

// The height comes first in the file, and is known last, so the body waits in memory.
void picture_open(struct picture *picture, const char *title)
{
    *picture = (struct picture){.height = MARGIN};
    memory_stream_open(&picture->body);
    write_line(picture, "title", title, LONGEST_TITLE);
    picture->height += PADDING;
}

void picture_close(struct picture *picture, FILE *stream)
{
    size_t height = picture->height + MARGIN;

    memory_stream_close(&picture->body);
    fprintf(stream,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" "
            "viewBox=\"0 0 %d %zu\">\n<style>%s</style>\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
            WIDTH, height, WIDTH, height, STYLE);
    fwrite(picture->body.bytes, 1, picture->body.size, stream);
    fputs("</svg>\n", stream);
    free(picture->body.bytes);
}
