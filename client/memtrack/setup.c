#include "client/memtrack/setup.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int holders_cancel_state;
static int holders_errno;

void setup_lock(void)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&lock);
    holders_cancel_state = cancel_state;
    holders_errno = errno;
}

void setup_unlock(void)
{
    int cancel_state = holders_cancel_state;

    errno = holders_errno;
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
}

// It runs after the core's constructor, so a fork takes this lock first.
__attribute__((constructor(102))) static void guard_forks(void)
{
    pthread_atfork(setup_lock, setup_unlock, setup_unlock);
}

void setup_make_printable(char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '\x7f')
            *text = '?';
}

void setup_complain(const char *format, ...)
{
    char line[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    setup_make_printable(line);
    dprintf(STDERR_FILENO, "heaptap: %s\n", line);
}

const char *setup_text(const char *variable)
{
    const char *text = secure_getenv(variable);
    return text && *text ? text : NULL;
}

uint64_t setup_number(const char *variable, uint64_t most, uint64_t otherwise)
{
    const char *text = setup_text(variable);
    char *end;

    if (!text)
        return otherwise;
    errno = 0;
    uint64_t number = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (isdigit((unsigned char)*text) && !*end && errno == 0 && number <= most)
        return number;
    setup_complain("ignoring %s: '%.200s' is not a number from 0 to %" PRIu64, variable, text,
                   most);
    return otherwise;
}

// strtod() would want the decimal point of the program's locale.
static const char *read_decimal(const char *text, long double *number)
{
    long double divisor = 1;

    for (*number = 0; isdigit((unsigned char)*text); text++)
        *number = *number * 10 + (*text - '0');
    if (*text == '.') {
        for (text++; isdigit((unsigned char)*text); text++, divisor *= 10)
            *number = *number * 10 + (*text - '0');
    }
    *number /= divisor;
    return text;
}

// Returns 0 for anything but a size of a byte or more.
static uint64_t parse_size(const char *text)
{
    static const char prefixes[] = "kmgt";
    long double size;

    text = read_decimal(text, &size);
    text += strspn(text, " ");
    const char *prefix = *text ? strchr(prefixes, *text | ' ') : NULL;
    if (prefix) {
        size *= UINT64_C(1024) << 10 * (prefix - prefixes);
        text += text[1] == 'i' || text[1] == 'I' ? 2 : 1;
    }
    text += *text == 'b' || *text == 'B';
    return !*text && size < 0x1p63 ? (uint64_t)size : 0;
}

uint64_t setup_size(const char *variable, uint64_t otherwise)
{
    const char *text = setup_text(variable);
    uint64_t size = text ? parse_size(text) : 0;

    if (text && !size)
        setup_complain("ignoring %s: '%.200s' is not a size above 0; try 4096, 512k or 1.5G",
                       variable, text);
    return size ? size : otherwise;
}
