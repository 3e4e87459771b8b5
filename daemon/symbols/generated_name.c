#include "daemon/symbols/generated_name.h"

#include <ctype.h>
#include <string.h>

#include "daemon/base/memory.h"

static uint32_t taken_string(struct profile *profile, char *text)
{
    uint32_t string = profile_string(profile, text);

    free(text);
    return string;
}

// "TYPE CLASS.METHOD(TYPES)", where no part before the bracket has a space or a colon.
static bool parse_java(struct profile *profile, const char *name, struct profile_line *line)
{
    const char *method = name + strcspn(name, " (:");
    if (*method++ != ' ')
        return false;

    size_t length = strcspn(method, " (:");
    if (method[length] != '(' || !memchr(method, '.', length) || name[strlen(name) - 1] != ')')
        return false;
    line->function = taken_string(profile, memory_format("%.*s", (int)length, method));
    return true;
}

// What follows the kind of code and the mark of its tier, or NULL.
static const char *after_v8_kind(const char *name)
{
    static const char *const kinds[] = {
        "JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:",
    };

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        size_t length = strlen(kinds[i]);
        if (strncmp(name, kinds[i], length) == 0)
            return name + length + strspn(name + length, "~^+*'");
    }
    return NULL;
}

// Cuts ":NUMBER" off the end of the text, and returns the number; or 0.
static uint32_t cut_number(char *text)
{
    char *colon = strrchr(text, ':');
    char *end;

    if (!colon || !isdigit((unsigned char)colon[1]))
        return 0;
    unsigned long number = strtoul(colon + 1, &end, 10);
    if (*end || number > UINT32_MAX)
        return 0;
    *colon = '\0';
    return (uint32_t)number;
}

// Both a function ("get size") and a path may have spaces.
static char *space_before_script(char *text)
{
    char *space = strstr(text, " /");

    if (!space)
        space = strstr(text, " file://");
    return space ? space : strrchr(text, ' ');
}

// "KIND:FUNCTION SCRIPT:LINE:COLUMN". Older versions have no column.
static bool parse_v8(struct profile *profile, const char *name, struct profile_line *line)
{
    const char *rest = after_v8_kind(name);
    if (!rest)
        return false;

    char *function = memory_copy_text(rest);
    uint32_t last = cut_number(function);
    uint32_t before_last = cut_number(function);
    char *script = last ? space_before_script(function) : NULL;

    if (script) {
        *script++ = '\0';
        if (strncmp(script, "file://", strlen("file://")) == 0)
            script += strlen("file://");
        line->file = profile_string(profile, script);
        line->line = before_last ? before_last : last;
        line->function = *function
                             ? profile_string(profile, function)
                             : taken_string(profile, memory_format("anonymous@%s:%u",
                                                                   basename(script), line->line));
    }
    free(function);
    return script != NULL;
}

struct profile_line generated_name_parse(struct profile *profile, const char *name)
{
    struct profile_line line = {.system_name = profile_string(profile, name)};

    if (!parse_v8(profile, name, &line) && !parse_java(profile, name, &line))
        line.function = line.system_name;
    return line;
}
