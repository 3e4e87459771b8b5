// A plugin that brings libucs with it, for memtrack_ucx_host.c.
#include <stddef.h>

#include "site.h"

void *ucs_malloc(size_t size, const char *name);
void *ucs_realloc(void *block, size_t size, const char *name);
void ucs_free(void *block);
void plugin_work(void);

void plugin_work(void)
{
    void *block = ucs_malloc(1000, "plugin");

    keep(ucs_realloc(block, (size_t)-1, "failed"));
    ucs_free(ucs_malloc(500, "plugin"));
    ucs_free(block); // a tail call, which returns to the host
}
