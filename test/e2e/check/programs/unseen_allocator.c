// An allocator that never frees, to link into a program or to preload. With -DWITH_NEW it also has
// an operator new that does not call malloc, and with -DIMMOVABLE a free with no room for a hook.
#include <stddef.h>
#include <string.h>

enum { HEADER = 16 };

static _Alignas(HEADER) char space[8 << 20];
static size_t used;

static void *take(size_t size)
{
    char *header = space + used;

    used += HEADER + (size + HEADER - 1) / HEADER * HEADER;
    memcpy(header, &size, sizeof size);
    return header + HEADER;
}

void *malloc(size_t size)
{
    return take(size);
}

void *calloc(size_t count, size_t size)
{
    return take(count * size);
}

void *realloc(void *block, size_t size)
{
    size_t old_size = 0;

    if (!block)
        return take(size);
    memcpy(&old_size, (char *)block - HEADER, sizeof old_size);
    return memcpy(take(size), block, old_size < size ? old_size : size);
}

#ifdef IMMOVABLE
__asm__(".globl free\n.type free, @function\nfree: ret\n.size free, 1\nud2");
#else
void free(void *block)
{
    if (block)
        memset((char *)block - HEADER, 0, HEADER);
}
#endif

#ifdef WITH_NEW
void *operator_new(size_t size) __asm__("_Znwm");
void *operator_new(size_t size)
{
    return take(size);
}
#endif
