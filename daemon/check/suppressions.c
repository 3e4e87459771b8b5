#include "daemon/check/suppressions.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "common/text.h"
#include "daemon/base/memory.h"
#include "daemon/base/text_file.h"

// A # with no space before it may be part of a name, as in {lambda()#1}.
static char *strip_comment(char *line)
{
    for (char *mark = line; (mark = strchr(mark, '#')); mark++) {
        if (mark == line || isspace((unsigned char)mark[-1])) {
            *mark = '\0';
            break;
        }
    }
    return text_file_trim(line);
}

// A pattern matches any part of a name, unless ^ or $ ties it to an end. Only * is a wildcard.
static char *glob_of(const char *pattern)
{
    char *glob = memory_zeroed(2 * strlen(pattern) + 3, 1);
    char *out = glob;

    if (*pattern == '^')
        pattern++;
    else
        *out++ = '*';
    for (; *pattern && strcmp(pattern, "$") != 0; pattern++) {
        if (strchr("?[\\", *pattern))
            *out++ = '\\';
        *out++ = *pattern;
    }
    if (!*pattern)
        *out = '*';
    return glob;
}

// Returns NULL if the line is not `leak:PATTERN`.
static const char *pattern_of(char *line)
{
    if (strncasecmp(line, "leak", strlen("leak")) != 0)
        return NULL;

    char *colon = text_file_trim(line + strlen("leak"));
    const char *pattern = *colon == ':' ? text_file_trim(colon + 1) : "";
    return *pattern ? pattern : NULL;
}

int suppressions_read(struct suppressions *suppressions, const char *path, struct error *error)
{
    char *text = NULL;
    int result = text_file_read(path, &text, error);
    char *rest = text;

    for (unsigned number = 1; result == 0 && rest; number++) {
        char *line = strip_comment(text_file_next_line(&rest));
        const char *pattern = pattern_of(line);
        if (pattern)
            *array_push(&suppressions->globs) = glob_of(pattern);
        else if (*line)
            result = error_set(error, EINVAL,
                               "%s, line %u: '%.80s' is not a suppression; write leak:PATTERN, or "
                               "begin a comment with #",
                               path, number, line);
    }
    free(text);
    return result;
}

void suppressions_free(struct suppressions *suppressions)
{
    array_for_each (glob, &suppressions->globs)
        free(*glob);
    array_free(&suppressions->globs);
}

static bool matches(const struct suppressions *suppressions, const char *name)
{
    array_for_each (glob, &suppressions->globs)
        if (*name && text_matches(*glob, name))
            return true;
    return false;
}

bool *suppressions_match(const struct suppressions *suppressions, const struct profile *profile)
{
    bool *strings = memory_zeroed(profile->strings.count, sizeof *strings);
    bool *nodes = memory_zeroed(profile->nodes.count, sizeof *nodes);

    for (uint32_t i = 0; i < profile->strings.count; i++)
        strings[i] = matches(suppressions, profile_text(profile, i));

    for (size_t i = 1; i < profile->nodes.count; i++) {
        const struct profile_node *node = &profile->nodes.items[i];
        const struct profile_location *location = &profile->locations.items[node->location];

        nodes[i] = nodes[node->parent] || strings[profile->modules.items[location->module].path];
        for (uint32_t n = 0; n < location->line_count; n++) {
            const struct profile_line *line = &profile->lines.items[location->first_line + n];
            nodes[i] |= strings[line->function] || strings[line->file];
        }
    }
    free(strings);
    return nodes;
}
