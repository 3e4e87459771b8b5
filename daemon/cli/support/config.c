#include "daemon/cli/support/config.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "daemon/base/text_file.h"

// Takes off the quotes, and a comment that follows.
static int clean_value(char **value, struct error *error)
{
    char *text = *value + strspn(*value, " \t");

    if (text[0] != '"' && text[0] != '\'') {
        for (char *next = *value; *next; next++)
            if (isspace((unsigned char)next[0]) && next[1] == '#')
                next[1] = '\0';
        *value = text_file_trim(text);
        return 0;
    }

    char *end = strchr(text + 1, text[0]);
    if (!end || !strchr("#", *text_file_trim(end + 1)))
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

static int read_line(const struct config *config, char *line, struct error *error)
{
    if (!line[0] || line[0] == '#')
        return 0;

    char *value = strchr(line, '=');
    if (!value)
        return error_set(error, EINVAL, "'%.80s' is not of the form NAME = VALUE", line);
    *value++ = '\0';
    int result = clean_value(&value, error);
    return result < 0 ? result : set_option(config, text_file_trim(line), value, error);
}

int config_read(struct config *config, const char *path, struct error *error)
{
    char *rest = NULL;
    int result = text_file_read(path, &rest, error);
    if (result < 0)
        return result;

    *array_push(&config->texts) = rest;
    for (unsigned number = 1; rest; number++)
        if ((result = read_line(config, text_file_next_line(&rest), error)) < 0)
            return error_set(error, -result, "%s:%u: %s", path, number, error->text);
    return 0;
}
