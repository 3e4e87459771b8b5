// Pairs each of the 8 forms of operator new with each form of delete that may follow it, 12 in
// all. Then leaks one block from each form of new, and makes each fail.
#include <cstdint>
#include <cstdio>
#include <new>

#include "site.h"

using std::nothrow;

constexpr std::size_t size = 1024;
constexpr std::align_val_t alignment{256};

static void *(*const forms[])(std::size_t) = {
    [](std::size_t bytes) { return operator new(bytes); },
    [](std::size_t bytes) { return operator new[](bytes); },
    [](std::size_t bytes) { return operator new(bytes, nothrow); },
    [](std::size_t bytes) { return operator new[](bytes, nothrow); },
    [](std::size_t bytes) { return operator new(bytes, alignment); },
    [](std::size_t bytes) { return operator new[](bytes, alignment); },
    [](std::size_t bytes) { return operator new(bytes, alignment, nothrow); },
    [](std::size_t bytes) { return operator new[](bytes, alignment, nothrow); },
};

SITE void paired()
{
    operator delete(keep(operator new(size)));
    operator delete(keep(operator new(size)), size);
    operator delete(keep(operator new(size, nothrow)), nothrow);
    operator delete(keep(operator new(size, alignment)), alignment);
    operator delete(keep(operator new(size, alignment)), size, alignment);
    operator delete(keep(operator new(size, alignment, nothrow)), alignment, nothrow);
    operator delete[](keep(operator new[](size)));
    operator delete[](keep(operator new[](size)), size);
    operator delete[](keep(operator new[](size, nothrow)), nothrow);
    operator delete[](keep(operator new[](size, alignment)), alignment);
    operator delete[](keep(operator new[](size, alignment)), size, alignment);
    operator delete[](keep(operator new[](size, alignment, nothrow)), alignment, nothrow);
}

SITE void leaked()
{
    for (auto form : forms)
        keep(form(size));
}

static void print_failures()
{
    static int handled;

    for (auto form : forms) {
        std::set_new_handler([] {
            handled++;
            std::set_new_handler(nullptr);
        });
        try {
            std::printf("%s ", keep(form(SIZE_MAX / 4)) ? "block" : "null");
        } catch (const std::bad_alloc &) {
            std::printf("throw ");
        }
    }
    std::printf("handled %d\n", handled);
}

int main()
{
    print_failures();
    paired();
    leaked();
}
