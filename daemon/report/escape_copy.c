#include "daemon/report/escape_copy.h"

#include <stdlib.h>

#include "daemon/base/error.h"

enum { EXIT_OUT_OF_MEMORY = 125 };

char *escape_copy(enum escape language, const char *text)
{
    char *escaped = NULL;
    size_t size;
    FILE *stream = open_memstream(&escaped, &size);

    if (stream)
        escape_write(stream, language, text);
    if (!stream || fclose(stream) != 0 || !escaped) {
        error_print("out of memory");
        exit(EXIT_OUT_OF_MEMORY);
    }
    return escaped;
}
