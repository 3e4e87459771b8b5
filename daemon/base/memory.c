#include "daemon/base/memory.h"

#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { EXIT_OUT_OF_MEMORY = 125 };

static const char *advice(void)
{
    struct rlimit space = {RLIM_INFINITY};
    struct rlimit data = {RLIM_INFINITY};

    getrlimit(RLIMIT_AS, &space);
    getrlimit(RLIMIT_DATA, &data);
    if (space.rlim_cur == data.rlim_cur && space.rlim_cur == RLIM_INFINITY)
        return "";
    return space.rlim_cur < data.rlim_cur ? "; raise 'ulimit -v'" : "; raise 'ulimit -d'";
}

static void *checked(void *block)
{
    if (!block) {
        fprintf(stderr, "%s: out of memory%s\n", program_invocation_short_name, advice());
        _exit(EXIT_OUT_OF_MEMORY);
    }
    return block;
}

void *memory_zeroed(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *memory_resize(void *block, size_t count, size_t size)
{
    return checked(reallocarray(block, count ? count : 1, size));
}

char *memory_copy_text(const char *text)
{
    return checked(strdup(text));
}

char *memory_format(const char *format, ...)
{
    char *text;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}

FILE *memory_stream_open(struct memory_stream *memory)
{
    *memory = (struct memory_stream){0};
    return memory->stream = checked(open_memstream(&memory->bytes, &memory->size));
}

void memory_stream_close(struct memory_stream *memory)
{
    if (memory->stream)
        checked(fclose(memory->stream) == 0 ? memory->bytes : NULL);
    memory->stream = NULL;
}

// calloc() would write to every page that it has used before.
void *memory_untouched(size_t count, size_t size)
{
    size_t page = (size_t)getpagesize();
    size_t length = count * size;
    if (length < 4 * page)
        return memory_zeroed(count, size);

    char *block = memory_resize(NULL, count, size);
    size_t head = -(uintptr_t)block % page;
    size_t whole = (length - head) / page * page;
    memset(block, 0, head);
    if (madvise(block + head, whole, MADV_DONTNEED) < 0)
        whole = 0;
    memset(block + head + whole, 0, length - head - whole);
    return block;
}
