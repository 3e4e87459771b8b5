#include "daemon/base/phrase.h"

#include <stdarg.h>
#include <stdlib.h>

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
