// A program that is not linked to libucs.
#include <dlfcn.h>
#include <sys/mman.h>

#include "scenario.h"

SCENARIO(loads_a_plugin_twice)
{
    for (int i = 0; i < 2; i++) {
        void *plugin = dlopen(arguments[2], RTLD_NOW | RTLD_LOCAL);
        REQUIRE(plugin && !dlerror());
        void *function = dlsym(plugin, "ucs_malloc");
        ((void (*)(void))dlsym(plugin, "plugin_work"))();
        REQUIRE(dlclose(plugin) == 0);

        // If libucs has gone, it must come back at another address.
        void *page = (void *)((size_t)function & -(size_t)getpagesize());
        keep(mmap(page, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
        printf("%s ", dlopen("libucs.so.0", RTLD_LAZY | RTLD_NOLOAD) ? "stays" : "gone");
    }
}

SCENARIO(probes_for_libucs)
{
    char *(*copy)(const char *, const char *) = dlsym(RTLD_DEFAULT, "ucs_strdup");

    REQUIRE(copy && strcmp(copy("hello", "probe"), "hello") == 0 && !dlerror());
}
