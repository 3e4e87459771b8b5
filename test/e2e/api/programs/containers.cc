// Uses heaptap::allocator as containers do, and fails if one of them misbehaves.
#include <list>
#include <memory>
#include <unordered_map>
#include <vector>

#include <heaptap/heaptap.hpp>

template <class T> using wrapped = heaptap::allocator<T>;
template <class T> using over_pmr = heaptap::allocator<T, std::pmr::polymorphic_allocator<T>>;

int main()
{
    const heaptap::heap first("first");
    const heaptap::heap second("second");

    std::vector<int, wrapped<int>> few(10, 1, first);
    std::vector<int, wrapped<int>> many(1000, 2, second);
    few.swap(many);
    std::list<int, wrapped<int>> copied(few.begin(), few.end(), first);
    std::list<int, wrapped<int>> assigned(second);
    assigned = copied;
    many = std::move(few);

    using entry = std::pair<const int, int>;
    std::unordered_map<int, int, std::hash<int>, std::equal_to<>, wrapped<entry>> map(8, first);
    map[1] = 2;
    const auto shared = std::allocate_shared<long>(wrapped<long>(first), 3);

    // The upstream allocator still passes its resource on to the elements.
    std::pmr::monotonic_buffer_resource arena;
    std::vector<std::pmr::vector<int>, over_pmr<std::pmr::vector<int>>> nested({second, &arena});
    nested.emplace_back();
    return nested[0].get_allocator().resource() == &arena && assigned.size() == 1000 &&
                   many.size() == 1000 && *shared == 3
               ? 0
               : 1;
}
