#include "daemon/profile/foreign/lines.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/base/text_file.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t"

enum { BLOCK_SIZE = 256 << 10 };

static bool is_utf16(const struct input *input)
{
    return input->start_size >= 2 &&
           (memcmp(input->start, "\xff\xfe", 2) == 0 || memcmp(input->start, "\xfe\xff", 2) == 0);
}

bool lines_recognise(const struct input *input)
{
    for (size_t i = 0; i < input->start_size; i++)
        if (input->start[i] < ' ' && !isspace(input->start[i]))
            return is_utf16(input);
    return true;
}

bool lines_fail(struct lines *lines, const char *format, ...)
{
    struct error cause;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause.text, sizeof cause.text, format, arguments);
    va_end(arguments);
    if (lines->status == 0)
        lines->status = error_set(lines->error, EBADMSG, "%s:%zu: %s", lines->input->name,
                                  lines->number, cause.text);
    return false;
}

static void read_block(struct lines *lines)
{
    struct input *input = lines->input;
    ssize_t size =
        input_read(input, array_extend(&lines->buffer, BLOCK_SIZE), BLOCK_SIZE, lines->error);

    lines->buffer.count -= BLOCK_SIZE - (size < 0 ? 0 : (size_t)size);
    lines->is_drained = size < BLOCK_SIZE;
    if (size < 0)
        lines->status = (int)size;
    else if (input->is_damaged)
        lines->status = error_set(
            lines->error, EBADMSG,
            "cannot read %s: it is cut short or damaged; copy or make it again", input->name);
    else if (input->size > INPUT_MOST_TEXT)
        lines->status = error_set(
            lines->error, EFBIG,
            "cannot read %s: it is over the limit of 1 GiB for a profile in text", input->name);
}

static void read_utf16(struct lines *lines)
{
    char *text = NULL;

    while (!lines->is_drained && lines->status == 0)
        read_block(lines);
    if (lines->status == 0)
        lines->status = text_file_decode(lines->buffer.items, lines->buffer.count,
                                         lines->input->name, &text, lines->error);

    array_free(&lines->buffer);
    lines->buffer.items = text;
    lines->buffer.count = lines->buffer.capacity = text ? strlen(text) : 0;
}

// Adds to what is left in the buffer, and puts a NUL after it.
static void refill(struct lines *lines)
{
    lines->buffer.count -= lines->taken;
    if (lines->buffer.items)
        memmove(lines->buffer.items, lines->buffer.items + lines->taken, lines->buffer.count);
    lines->taken = 0;

    (is_utf16(lines->input) ? read_utf16 : read_block)(lines);
    array_push(&lines->buffer);
    lines->buffer.count--;
}

// Returns NULL at the end, and after a failure.
static char *cut_line(struct lines *lines)
{
    if (!lines->buffer.items)
        refill(lines);

    while (lines->status == 0) {
        char *line = lines->buffer.items + lines->taken;
        size_t left = lines->buffer.count - lines->taken;
        size_t length = strcspn(line, "\r\n");

        // The byte after a \r tells whether the two are one line ending.
        if (length + 1 >= left && !lines->is_drained && length <= LINES_LONGEST) {
            refill(lines);
            continue;
        }
        if (left == 0)
            break;

        lines->number++;
        if (length > LINES_LONGEST)
            lines_fail(lines, "this line is over the limit of 16 MiB");
        if (length < left && !line[length])
            lines_fail(lines, "this line has a NUL byte; copy or make the file again");
        lines->taken += length + (length < left) + (strncmp(line + length, "\r\n", 2) == 0);
        line[length] = '\0';
        return lines->status == 0 ? line : NULL;
    }
    return NULL;
}

bool lines_next(struct lines *lines)
{
    for (char *line; (line = cut_line(lines));) {
        // Files that were joined with cat have a mark at the start of each.
        lines_take(&line, BYTE_ORDER_MARK);
        lines->text = text_file_trim(line);
        if (*lines->text)
            return true;
    }
    return false;
}

void lines_free(struct lines *lines)
{
    array_free(&lines->buffer);
}

bool lines_take(char **text, const char *word)
{
    char *start = *text + strspn(*text, BLANKS);

    if (strncmp(start, word, strlen(word)) != 0)
        return false;
    *text = start + strlen(word);
    return true;
}

static bool take_number(char **text, int base, uint64_t *number)
{
    char *start = *text + strspn(*text, BLANKS);
    char *end;

    errno = 0;
    uint64_t value = strtoull(start, &end, base);
    if (!isxdigit((unsigned char)*start) || end == start || errno)
        return false;
    *number = value;
    *text = end;
    return true;
}

bool lines_take_decimal(char **text, uint64_t *number)
{
    return take_number(text, 10, number);
}

bool lines_take_hex(char **text, uint64_t *number)
{
    return take_number(text, 16, number);
}
