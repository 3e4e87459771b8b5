// Code to be symbolized, not run: templates, exceptions, and functions private to this file.
#include <cstdlib>
#include <vector>

void *volatile kept;

namespace shop
{
namespace
{
struct Till {
    __attribute__((always_inline)) void ring(int size)
    {
        kept = std::calloc(size, 1);
    }
};
} // namespace

__attribute__((noinline)) int sell(int count, const char *name)
{
    std::vector<int> prices;
    auto pay = [&](int size) __attribute__((always_inline))
    {
        Till().ring(size);
    };

    for (int i = 0; i < count; i++) {
        prices.push_back(name[i]);
        pay(i);
    }
    return prices.at(count / 2);
}
} // namespace shop

int main(int argc, char **argv)
{
    return shop::sell(argc, argv[0]);
}
