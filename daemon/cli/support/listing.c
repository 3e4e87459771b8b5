#include "daemon/cli/support/listing.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "daemon/base/escape.h"
#include "daemon/base/memory.h"

enum { GAP = 2, NARROWEST_LAST_COLUMN = 20 };

static const struct option_spec LISTING_OPTIONS[] = {
    {"json", 0, NULL, option_flag, offsetof(struct listing_options, as_json),
     "print a JSON array instead of a table"},
    {0},
};

struct listing_options listing_parse(const struct command *command, int argc, char **argv)
{
    struct listing_options options = {0};
    const struct option_group groups[] = {
        {LISTING_OPTIONS, &options},
        {REMOTE_OPTIONS, &options.remote},
        {0},
    };

    char **operands = options_parse(command, groups, argc, argv);
    if (operands[0])
        options_refuse(command, "unexpected '%s'", operands[0]);
    return options;
}

void listing_add(struct listing *listing, char *text)
{
    *array_push(&listing->cells) = text;
}

static const char *cell_at(const struct listing *listing, size_t line, size_t column)
{
    if (line == 0)
        return listing->columns[column].title;
    return listing->cells.items[(line - 1) * listing->column_count + column];
}

static size_t room_after(int used)
{
    struct winsize size;

    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || size.ws_col == 0)
        return SIZE_MAX;
    int room = size.ws_col - used;
    return (size_t)(room > NARROWEST_LAST_COLUMN ? room : NARROWEST_LAST_COLUMN);
}

static void print_line(const struct listing *listing, size_t line, const int *widths)
{
    size_t last = listing->column_count - 1;
    int used = 0;

    for (size_t column = 0; column < last; column++) {
        const char *text = cell_at(listing, line, column);
        int padding = widths[column] - (int)escape_width(text);
        int before = listing->columns[column].is_number ? padding : 0;
        printf("%*s", before, "");
        escape_write(stdout, ESCAPE_TERMINAL, text);
        printf("%*s", padding - before + GAP, "");
        used += widths[column] + GAP;
    }
    escape_write_clipped(stdout, ESCAPE_TERMINAL, cell_at(listing, line, last), room_after(used));
    putchar('\n');
}

void listing_print(struct listing *listing)
{
    size_t lines = 1 + listing->cells.count / listing->column_count;
    int *widths = memory_zeroed(listing->column_count, sizeof *widths);

    for (size_t line = 0; line < lines; line++) {
        for (size_t column = 0; column < listing->column_count; column++) {
            int width = (int)escape_width(cell_at(listing, line, column));
            widths[column] = width > widths[column] ? width : widths[column];
        }
    }
    for (size_t line = 0; line < lines; line++)
        print_line(listing, line, widths);

    array_for_each (cell, &listing->cells)
        free(*cell);
    array_free(&listing->cells);
    free(widths);
}

const char *listing_user(uid_t user)
{
    static char number[16];
    const struct passwd *entry = getpwuid(user);

    snprintf(number, sizeof number, "%u", user);
    return entry ? entry->pw_name : number;
}

int listing_finish(const struct command *command)
{
    struct error error;

    if (fflush(stdout) == 0 && !ferror(stdout))
        return 0;
    error_set(&error, errno, "cannot write to standard output: %m");
    return command_fail(command, &error);
}
