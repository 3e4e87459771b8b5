#include "daemon/process/status.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/array.h"
#include "daemon/process/descriptor.h"

// The list of groups makes a status long. A container may have mounted anything over its files.
enum { BLOCK_SIZE = 4096, MOST_BYTES = 1 << 20 };

char *status_read(int folder, const char *format, ...)
{
    ARRAY(char) text = {0};
    char path[64];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);

    int fd = openat(folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    for (ssize_t size = fd >= 0; size > 0 && text.count < MOST_BYTES;) {
        size = read(fd, array_extend(&text, BLOCK_SIZE), BLOCK_SIZE);
        text.count -= BLOCK_SIZE - (size > 0 ? (size_t)size : 0);
    }
    descriptor_close(fd);
    array_push(&text);
    return text.items;
}

const char *status_value(const char *status, const char *key)
{
    char start[40];
    int length = snprintf(start, sizeof start, "\n%s:\t", key);
    const char *line = strstr(status, start);

    return line ? line + length : "";
}

int64_t status_number(const char *status, const char *key, int column)
{
    const char *next = status_value(status, key);

    for (; column > 0; column--) {
        next += strcspn(next, "\t\n");
        if (*next++ != '\t')
            return -1;
    }
    return *next ? strtoll(next, NULL, 10) : -1;
}

uint64_t status_capabilities(const char *status, const char *key)
{
    return strtoull(status_value(status, key), NULL, 16);
}

bool status_has_exited(const char *status)
{
    char state = *status_value(status, "State");
    return !state || state == 'Z' || state == 'X';
}
