// Reaches glibc's malloc past the global scope: from a plugin (-DPLUGIN) that is opened with
// RTLD_DEEPBIND, and through a handle to libc.
#include <dlfcn.h>
#include <stdlib.h>

#define SITE __attribute__((noinline))

static void *volatile kept;

#ifdef PLUGIN
SITE void in_plugin(void *given)
{
    free(given);
    kept = malloc(10000);
}
#else
static SITE void *handed_over(void)
{
    return kept = malloc(3000);
}

static SITE void by_handle(void)
{
    void *(*allocate)(size_t) = dlsym(dlopen("libc.so.6", RTLD_NOW), "malloc");
    kept = allocate(5000);
}

int main(void)
{
    void (*in_plugin)(void *) = dlsym(dlopen("./plugin.so", RTLD_NOW | RTLD_DEEPBIND), "in_plugin");

    in_plugin(handed_over());
    by_handle();
    return 0;
}
#endif
