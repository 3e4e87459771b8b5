// Usage: allocator_edges SCENE. Each scene prints what must be the same with and without the shim.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <fstream>
#include <malloc.h>
#include <new>
#include <string>
#include <sys/resource.h>

#include "site.h"

constexpr size_t TOO_MUCH = size_t(1) << 60;
constexpr size_t LARGE = size_t(1) << 28;

template <typename Result, typename... Arguments>
static Result call(const char *name, Arguments... arguments)
{
    return ((Result(*)(Arguments...))dlsym(RTLD_DEFAULT, name))(arguments...);
}

extern "C" SITE void in_handler()
{
    keep(malloc(111));
}

extern "C" SITE void after_failure()
{
    keep(malloc(222));
    keep(operator new(333));
}

extern "C" SITE void rescued()
{
    keep(operator new(LARGE));
}

static void limit_address_space(rlim_t bytes)
{
    struct rlimit limit;

    getrlimit(RLIMIT_AS, &limit);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    setrlimit(RLIMIT_AS, &limit);
}

static void fail()
{
    std::set_new_handler([] {
        in_handler();
        throw std::bad_alloc();
    });
    try {
        keep(operator new(TOO_MUCH));
    } catch (const std::bad_alloc &) {
        puts("caught");
    }
    try {
        keep(operator new[](TOO_MUCH, std::align_val_t(64)));
    } catch (const std::bad_alloc &) {
        puts("caught");
    }
    after_failure();
}

static void rescue()
{
    std::set_new_handler([] {
        limit_address_space(RLIM_INFINITY);
        puts("handled");
    });
    limit_address_space(1);
    rescued();
}

// Allocators round sizes up in their own ways.
static void identify()
{
    for (size_t size : {1, 100, 1100, 5000, 70000})
        printf("%zu %zu ", malloc_usable_size(malloc(size)), malloc_usable_size(new char[size]));
    for (const char *name : {"mallocx", "tc_malloc", "mi_malloc"})
        printf("%d", dlsym(RTLD_DEFAULT, name) != nullptr);
}

static void *(*volatile new_in_data)(size_t) = operator new;

static void compare_pointers()
{
    void *in_code = keep((void *)static_cast<void *(*)(size_t)>(operator new));

    printf("%d%d", in_code == new_in_data, in_code == dlsym(RTLD_DEFAULT, "_Znwm"));
    for (const char *alias : {"_Znam", "tc_new", "mi_new"})
        printf("%d", in_code == dlsym(RTLD_DEFAULT, alias));
}

static void list_protections()
{
    std::ifstream maps("/proc/self/maps");

    for (std::string line; getline(maps, line);) {
        size_t start, end;
        char protection[5];
        sscanf(line.c_str(), "%zx-%zx %4s", &start, &end, protection);
        for (const char *name : {"malloc.so.", "minimal.so.", "libstdc++", "allocator_edges"})
            if (line.find(name) != line.npos)
                for (; start < end; start += 4096)
                    printf("%s %s\n", name, protection);
    }
}

extern "C" SITE void resize()
{
    void *block = call<void *>("mallocx", size_t(100), 0);

    block = call<void *>("rallocx", block, size_t(1000), 0);
    call<size_t>("xallocx", block, size_t(1010), size_t(0), 0);

    // Neither of these can succeed.
    call<size_t>("xallocx", block, LARGE, size_t(0), 0);
    keep(call<void *>("rallocx", block, TOO_MUCH, 0));
}

extern "C" SITE void resolve_path()
{
    char buffer[4096];

    keep(call<char *>("mi_realpath", "/dev/../dev", (char *)nullptr));
    keep(call<char *>("mi_realpath", "/dev/../dev", buffer));
}

int main(int, char **argv)
{
    const std::pair<const char *, void (*)()> scenes[] = {
        {"fail", fail},
        {"rescue", rescue},
        {"identify", identify},
        {"pointers", compare_pointers},
        {"protections", list_protections},
        {"resize", resize},
        {"path", resolve_path},
    };

    for (auto [name, scene] : scenes)
        if (strcmp(name, argv[1]) == 0)
            scene();
}
