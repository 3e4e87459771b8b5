#include "daemon/cli/support/config.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "daemon/base/memory.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

enum { LONGEST_LINE = 4096 };

static char *trim(char *text)
{
    char *end = strchr(text, '\0');

    while (end > text && isspace((unsigned char)end[-1]))
        *--end = '\0';
    return text + strspn(text, " \t");
}

// Takes off the quotes, and a comment that follows.
static int clean_value(char **value, struct error *error)
{
    char *text = *value + strspn(*value, " \t");

    if (text[0] != '"' && text[0] != '\'') {
        for (char *next = *value; *next; next++)
            if (isspace((unsigned char)next[0]) && next[1] == '#')
                next[1] = '\0';
        *value = trim(text);
        return 0;
    }

    char *end = strchr(text + 1, text[0]);
    if (!end || !strchr("#", *trim(end + 1)))
        return error_set(error, EINVAL, "the value must end at a closing quote");
    *end = '\0';
    *value = text + 1;
    return 0;
}

static bool is_among(const char *word, const char *const words[static 3])
{
    return !strcasecmp(word, words[0]) || !strcasecmp(word, words[1]) ||
           !strcasecmp(word, words[2]);
}

static int apply(const struct option_spec *spec, void *target, const char *value,
                 struct error *error)
{
    void *field = (char *)target + spec->offset;

    if (spec->argument && !value[0])
        return error_set(error, EINVAL, "it needs a value: %s", spec->argument);
    if (spec->argument)
        return spec->parse(field, value, error);
    if (is_among(value, (const char *[]){"true", "yes", "on"}))
        return spec->parse(field, NULL, error);
    if (!is_among(value, (const char *[]){"false", "no", "off"}))
        return error_set(error, EINVAL, "'%s' is neither true nor false", value);
    if (spec->parse == option_flag)
        *(bool *)field = false;
    return 0;
}

static int set_option(const struct config *config, const char *name, const char *value,
                      struct error *error)
{
    for (const struct option_group *group = config->groups; group->specs; group++) {
        for (const struct option_spec *spec = group->specs; spec->name; spec++) {
            if (strcmp(spec->name, name) != 0)
                continue;
            if (apply(spec, group->target, value, error) < 0)
                return error_set(error, EINVAL, "%s: %s", name, error->text);
            return config->check(config->context, error);
        }
    }
    return error_set(
        error, EINVAL,
        "unknown option '%.80s'; the names are those of --help, with no dashes in front", name);
}

static int read_line(struct config *config, const char *text, struct error *error)
{
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);

    char *line = memory_copy_text(text);
    *array_push(&config->lines) = line;
    for (char *space = line; (space = strstr(space, NO_BREAK_SPACE));) {
        memmove(space, space + 1, strlen(space));
        *space = ' ';
    }
    line = trim(line);
    if (!line[0] || line[0] == '#')
        return 0;

    char *value = strchr(line, '=');
    if (!value)
        return error_set(error, EINVAL, "'%.80s' is not of the form NAME = VALUE", line);
    *value++ = '\0';
    int result = clean_value(&value, error);
    return result < 0 ? result : set_option(config, trim(line), value, error);
}

// Returns 1 for a line, and 0 at the end. A line ends with LF, CR or both.
static int next_line(FILE *file, char line[static LONGEST_LINE], struct error *error)
{
    size_t length = 0;
    int byte;

    while ((byte = getc(file)) != EOF && byte != '\n' && byte != '\r') {
        if (byte == '\0')
            return error_set(error, EINVAL, "this is not UTF-8 text; save the file as that");
        if (length == LONGEST_LINE - 1)
            return error_set(error, EINVAL, "the line is longer than %d bytes", LONGEST_LINE - 1);
        line[length++] = (char)byte;
    }
    if (ferror(file))
        return error_set(error, errno, "%m");

    if (byte == '\r' && (byte = getc(file)) != '\n')
        ungetc(byte, file);
    line[length] = '\0';
    return byte != EOF || length > 0;
}

int config_read(struct config *config, const char *path, struct error *error)
{
    char line[LONGEST_LINE] = "";
    unsigned number = 0;
    int result;

    FILE *file = fopen(path, "re");
    if (!file)
        return error_set(error, errno, "cannot read %s: %m", path);
    do {
        number++;
        result = next_line(file, line, error);
    } while (result > 0 && (result = read_line(config, line, error)) == 0);
    fclose(file);
    return result < 0 ? error_set(error, -result, "%s:%u: %s", path, number, error->text) : 0;
}
