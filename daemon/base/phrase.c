#include "daemon/base/phrase.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/memory.h"

void phrase_add(char **text, const char *separator, const char *format, ...)
{
    struct memory_stream joined;
    va_list arguments;

    fprintf(memory_stream_open(&joined), "%s%s", *text, **text ? separator : "");
    va_start(arguments, format);
    vfprintf(joined.stream, format, arguments);
    va_end(arguments);
    memory_stream_close(&joined);
    free(*text);
    *text = joined.bytes;
}

char *phrase_quote(const char *path)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./@";

    if (!path[strspn(path, plain)])
        return memory_copy_text(path);

    char *text = memory_copy_text("'");
    for (; *path; path++)
        phrase_add(&text, "", *path == '\'' ? "'\\%c'" : "%c", *path);
    phrase_add(&text, "", "'");
    return text;
}
