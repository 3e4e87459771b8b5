// With -DLIBRARY, wraps functions of the C library as GL overlays and fake clocks do. Each wrapper
// allocates, and works only once the library's constructor has run.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "site.h"

#ifdef LIBRARY
static void *(*real_dlsym)(void *handle, const char *name);

__attribute__((constructor)) static void start(void)
{
    real_dlsym = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
}

static void *find(const char *name)
{
    free(keep(realloc(keep(calloc(3, 40)), 600)));
    return real_dlsym(RTLD_NEXT, name);
}

void *dlsym(void *handle, const char *name)
{
    return ((__typeof__(&dlsym))find("dlsym"))(handle, name);
}

void *dlopen(const char *file, int mode)
{
    return ((__typeof__(&dlopen))find("dlopen"))(file, mode);
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    return ((__typeof__(&clock_gettime))find("clock_gettime"))(clock, time);
}
#else
SITE static void afterwards(void)
{
    keep(malloc(4321));
}

int main(void)
{
    afterwards();
    return !dlsym(RTLD_DEFAULT, "puts");
}
#endif
