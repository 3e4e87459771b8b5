// A C++ allocator, with overloads, a template and an exception.
#include <cstdio>
#include <new>
#include <string>
#include <string_view>

#include "site.h"

namespace memory
{

class Pool
{
  public:
    SITE void *take(size_t size)
    {
        if (size > sizeof bytes - used)
            throw std::bad_alloc();
        used += size;
        return keep(bytes + used - size);
    }

    // NOLINTNEXTLINE(performance-unnecessary-value-param): how it is passed is the point
    SITE void *take_named(std::string owner, std::string_view kind, size_t size)
    {
        return keep(take(size + (owner == kind)));
    }

    SITE void give(void *block)
    {
        used -= block == bytes + used;
    }

    SITE void give(void *block, size_t size)
    {
        used -= block == bytes + used ? size : 0;
    }

  private:
    char bytes[1 << 16] = {};
    size_t used = 0;
};

template <class Item, int alignment> struct Slab {
    SITE static Item *take(Pool &pool, size_t size)
    {
        return static_cast<Item *>(keep(pool.take(size + size % alignment)));
    }
};

} // namespace memory

static memory::Pool pool;

SITE static void after_exception()
{
    try {
        keep(pool.take(1 << 20));
    } catch (const std::bad_alloc &) {
        keep(pool.take(7));
    }
}

SITE static void use_slabs()
{
    keep(memory::Slab<int, 4>::take(pool, 40));
    keep(memory::Slab<long, 8>::take(pool, 80));
}

int main()
{
    pool.give(pool.take(100));
    pool.give(pool.take(200), 200);
    keep(pool.take_named("owner", "kind", 1000));
    after_exception();
    use_slabs();
    puts("ran");
}
