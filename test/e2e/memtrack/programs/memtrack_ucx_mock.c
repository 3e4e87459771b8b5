// A libucs that can be unloaded, which Debian's cannot. It has only some of the functions.
#include <stdlib.h>

void *ucs_malloc(size_t size, const char *name)
{
    return name ? malloc(size) : NULL;
}

void *ucs_realloc(void *block, size_t size, const char *name)
{
    return name ? realloc(block, size) : NULL;
}

void ucs_free(void *block)
{
    free(block);
}

void ucs_memtrack_init(void) {}

void ucs_memtrack_cleanup(void) {}

__attribute__((constructor)) static void start(void)
{
    void *settings = ucs_malloc(10, "before init");

    ucs_memtrack_init();
    ucs_free(settings);
}

__attribute__((destructor)) static void stop(void)
{
    ucs_memtrack_cleanup();
}
