// Threads load, call and unload plugins, while another walks the loader's list.
// With -DNAME and -DSIZE it is a plugin.
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>

#ifdef NAME
#include <stdlib.h>

#include "site.h"

static __thread char scratch[SIZE];

SITE static void NAME(void)
{
    keep(scratch);
    keep(malloc(SIZE));
}

void (*const entry)(void) = NAME;

__attribute__((constructor, destructor)) SITE static void on_load_and_unload(void)
{
    keep(malloc(1));
}
#else
#include "scenario.h"

enum { LOADS = 100 };

ALLOCATOR(under_loader_lock, 30)

static atomic_int loaders = 2;

SITE static void *load_repeatedly(void *name)
{
    for (int i = 0; i < LOADS; i++) {
        void *plugin = dlopen(name, RTLD_NOW);
        REQUIRE(plugin);
        (*(void (**)(void))dlsym(plugin, "entry"))();
        dlclose(plugin);
    }
    loaders--;
    return NULL;
}

static int visit(struct dl_phdr_info *module, size_t size, void *unused)
{
    free(under_loader_lock());
    return 0;
}

SCENARIO(concurrent)
{
    pthread_t first, second;

    pthread_create(&first, NULL, load_repeatedly, "first.so");
    pthread_create(&second, NULL, load_repeatedly, "second.so");
    while (loaders) {
        dl_iterate_phdr(visit, NULL);
        usleep(100);
    }
    pthread_join(first, NULL);
    pthread_join(second, NULL);
}

// The plugin gets a C library of its own, whose malloc the shim does not see.
SCENARIO(new_namespace)
{
    void *plugin = dlmopen(LM_ID_NEWLM, "first.so", RTLD_NOW);

    REQUIRE(plugin);
    (*(void (**)(void))dlsym(plugin, "entry"))();
    dlclose(plugin);
    under_loader_lock();
}

// The plugin finds the C library's malloc before the shim's.
SCENARIO(deep_binding)
{
    void *plugin = dlopen("first.so", RTLD_NOW | RTLD_DEEPBIND);

    REQUIRE(plugin);
    (*(void (**)(void))dlsym(plugin, "entry"))();
}
#endif
