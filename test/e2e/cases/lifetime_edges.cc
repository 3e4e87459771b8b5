// A library that allocates before main and frees after it shows no false leak.
// build: c++ -O2 -g -fPIC -shared -DLIBRARY $SRC -o libearly.so
// build: c++ -O2 -g $SRC -o case -Wl,--no-as-needed -L. -learly -Wl,-rpath,'$ORIGIN'
// expect: reserve_early alloc_space 9000000
// expect: reserve_early inuse_space 0
// expect: leak_late inuse_space 321
#include <cstdlib>

#include "site.h"

#ifdef LIBRARY
SITE void *reserve_early()
{
    return keep(std::malloc(9000000));
}
SITE void leak_late()
{
    keep(std::malloc(321));
}

static struct Global {
    void *block = reserve_early();
    ~Global()
    {
        std::free(block);
        leak_late();
    }
} global;
#else
int main() {}
#endif
