// free() jumps straight to the allocator while nothing is sampled, for one added instruction. In a
// session it jumps to a version that has the filter's size built in, for six. With several shards
// it must find the filter first.
#include <stdlib.h>

#include "client/malloc/shim.h"

typedef void free_function(void *block);

static __attribute__((noinline)) void free_slowly(void *block)
{
    if (block)
        blocks_free_malloc(block);
    next.free(block);
}

// What to do for each value of a cell. It lies just before the filter.
enum { CELL_VALUES = FILTER_FULL + 1 };

static inline free_function **actions_of(const struct live_filter *filter)
{
    return (free_function **)filter - CELL_VALUES;
}

static inline __attribute__((always_inline)) void free_at(uint32_t level, void *block)
{
    const struct live_filter *filter = live_filters[0][level];
    uint64_t cell = live_filter_address_cell(UINT64_C(1) << level,
                                             live_filter_address_factor(level), (uintptr_t)block);

#ifdef __x86_64__
    // Compilers do not fold an atomic load into the instruction that widens it.
    uint64_t value;
    __asm__("movzbl %1, %k0" : "=r"(value) : "m"(*(const char *)&filter->cells[cell]));
#else
    uint64_t value = atomic_load_explicit(&filter->cells[cell], memory_order_relaxed);
#endif
    actions_of(filter)[value](block);
}

static void free_in_any_shard(void *block)
{
    if (shim_may_hold(block))
        free_slowly(block);
    else
        next.free(block);
}

// clang-format off
#define EACH_LEVEL(action) \
    action(16) action(17) action(18) action(19) action(20) action(21) action(22) action(23) \
    action(24) action(25) action(26) action(27) action(28) action(29) action(30) action(31)
// clang-format on

#define DEFINE_VERSION(level)                \
    static void free_at_##level(void *block) \
    {                                        \
        free_at(level, block);               \
    }
#define LIST_VERSION(level) [level] = free_at_##level,

EACH_LEVEL(DEFINE_VERSION)
static free_function *const VERSIONS[] = {[SEVERAL_FILTERS] = free_in_any_shard,
                                          EACH_LEVEL(LIST_VERSION)};
static_assert(FIRST_FILTER_LEVEL == 16 && LAST_FILTER_LEVEL == 31, "each level has a version");

// The loader can free before any constructor runs.
static void free_first(void *block)
{
    shim_prepare();
    next.free(block);
}

// Released after its filter is built, acquired by free().
static free_function *_Atomic current = free_first;

void shim_follow_filter(uint32_t level)
{
    free_function *idle = next.free ? next.free : free_first;

    if (level >= FIRST_FILTER_LEVEL && !actions_of(live_filters[0][level])[FILTER_FULL])
        for (int value = 0; value < CELL_VALUES; value++)
            actions_of(live_filters[0][level])[value] = free_slowly;
    if (level >= FIRST_FILTER_LEVEL)
        actions_of(live_filters[0][level])[FILTER_EMPTY] = idle;
    atomic_store_explicit(&current, level ? VERSIONS[level] : idle, memory_order_release);
}

// An earlier copy of the function may stay in `current`, and serves as well.
void shim_set_next_free(void (*function)(void *block))
{
    free_function *first = free_first;

    next.free = function;
    atomic_compare_exchange_strong(&current, &first, function);
}

EXPORTED void free(void *block)
{
#ifdef __x86_64__
    (*(free_function *const *)&current)(block); // the same load, folded into the jump
#else
    atomic_load_explicit(&current, memory_order_acquire)(block);
#endif
}

__asm__(".globl shim_own_free\n.hidden shim_own_free\n.set shim_own_free, free");
