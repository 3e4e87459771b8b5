#include "daemon/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

int(error_set)(struct error *error, int code, const char *format, ...)
{
    struct error fresh; // the arguments may include the old text
    va_list arguments;

    errno = code;
    va_start(arguments, format);
    vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    va_end(arguments);

    *error = fresh;
    return -code;
}

void error_print(const char *format, ...)
{
    struct error line;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);

    for (char *next = line.text; *next; next++)
        if ((unsigned char)*next < ' ' || *next == '\x7f')
            *next = '?';
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, line.text);
}
