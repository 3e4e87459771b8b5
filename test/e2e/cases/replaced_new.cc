// A program replaces only the plain forms of new and delete; the other forms must still
// reach them. A failed new throws, and profiling goes on afterwards.
// build: c++ -O2 -g $SRC -o case
// expect: after_throw inuse_space 6016
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "site.h"

static const std::size_t header = 16;
static int news, deletes;

SITE void *operator new(std::size_t size)
{
    char *block = static_cast<char *>(std::malloc(size + header));
    if (!block)
        throw std::bad_alloc();
    news++;
    return block + header;
}

SITE void operator delete(void *block) noexcept
{
    deletes++;
    std::free(static_cast<char *>(block) - header);
}

SITE void after_throw()
{
    keep(new char[6000]);
}

int main(int argc, char **)
{
    delete static_cast<long *>(keep(new long));
    delete[] static_cast<char *>(keep(new char[10]));
    try {
        keep(new char[SIZE_MAX / 4 * argc]);
    } catch (const std::bad_alloc &) {
        std::puts("bad_alloc");
    }
    after_throw();
    std::printf("new %d, delete %d\n", news, deletes);
}
