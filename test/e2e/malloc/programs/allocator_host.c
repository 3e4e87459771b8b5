// Usage: allocator_host BLOCKS PLUGIN. A C program that loads allocator_forms.cc as a plugin.
#include <dlfcn.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    void *plugin = argc == 3 ? dlopen(argv[2], RTLD_LAZY) : NULL;
    if (!plugin)
        return 1;

    void (*run_forms)(size_t) = dlsym(plugin, "run_forms");
    run_forms(atoi(argv[1]));
}
