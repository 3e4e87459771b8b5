// A C program loads a C++ plugin. Destructors still run on throw and on pthread_exit.
// Linking libunwind into the preloaded library silently skips the second one.
// build: c++ -O2 -g -fPIC -shared -DPLUGIN $SRC -o plugin.so
// build: cc -O2 -g -x c $SRC -o case
// expect: plugin_leak inuse_space 40000
#ifdef PLUGIN
#include <cstdio>
#include <pthread.h>
#include <stdexcept>

#include "site.h"

struct Noisy {
    const char *text;
    ~Noisy()
    {
        std::puts(text);
    }
};

static void *leave(void *)
{
    Noisy noisy{"destroyed on pthread_exit"};
    pthread_exit(nullptr);
}

SITE void plugin_leak()
{
    keep(new int[10000]);
}

extern "C" void plugin_main()
{
    try {
        Noisy noisy{"destroyed on throw"};
        throw std::runtime_error("caught");
    } catch (const std::exception &error) {
        std::puts(error.what());
    }
    pthread_t thread;
    pthread_create(&thread, nullptr, leave, nullptr);
    pthread_join(thread, nullptr);
    plugin_leak();
}
#else
#include <dlfcn.h>

int main(void)
{
    ((void (*)(void))dlsym(dlopen("./plugin.so", RTLD_NOW), "plugin_main"))();
}
#endif
