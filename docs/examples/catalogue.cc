// Keeps a catalogue in a pool, and its prices in a vector. Each is a heap of its own. It prints
// what a counting resource under the first has seen.
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include <heaptap/heaptap.hpp>

namespace
{

// Any resource will do. This one counts the bytes that it hands out.
class counting_pool : public std::pmr::unsynchronized_pool_resource
{
  public:
    [[nodiscard]] std::size_t allocated() const
    {
        return allocated_;
    }

  private:
    void *do_allocate(std::size_t size, std::size_t alignment) override
    {
        allocated_ += size;
        return unsynchronized_pool_resource::do_allocate(size, alignment);
    }

    std::size_t allocated_ = 0;
};

using names = std::pmr::map<int, std::pmr::string>;
using prices = std::vector<double, heaptap::allocator<double>>;

constexpr int ITEMS = 1000;

void load_names(names &all)
{
    const heaptap::scoped_tag tag("loading");

    for (int item = 0; item < ITEMS; item++)
        all[item].assign(100, 'x');
}

} // namespace

int main()
{
    static const heaptap::heap name_heap("catalogue.names");
    static const heaptap::heap price_heap("catalogue.prices");

    counting_pool pool;
    heaptap::memory_resource profiled(name_heap, &pool);
    names catalogue(&profiled);
    const prices costs(ITEMS, 9.5, price_heap);

    load_names(catalogue);
    std::printf("%zu bytes allocated for the names of %zu items\n", pool.allocated(), costs.size());
}
