// Allocators that sample with the inline countdown.
#include "extended.h"

static uint32_t heap;
static struct heaptap_countdown countdown;
static uint64_t next_id;

static inline __attribute__((always_inline)) int allocate(uint64_t size)
{
    next_id++;
    return heaptap_countdown_ends(&countdown, size)
               ? heaptap_countdown_report(&countdown, heap, next_id, size, NULL)
               : 0;
}

// The same, as a bump allocator does it: one comparison, and a subtraction only at the limit.
static int64_t cursor, limit, folded_at;

static inline __attribute__((always_inline)) void bump(uint64_t size)
{
    if (cursor + (int64_t)size <= limit) {
        cursor += (int64_t)size;
        next_id++;
        return;
    }
    countdown.left -= cursor - folded_at;
    allocate(size);
    folded_at = cursor += (int64_t)size;
    limit = cursor + countdown.left;
}

#define ALLOCATION_SITE(name, count, size) \
    SITE static void name(bool is_folded)  \
    {                                      \
        for (int i = 0; i < (count); i++)  \
            if (is_folded)                 \
                bump(size);                \
            else                           \
                allocate(size);            \
        keep(NULL);                        \
    }

ALLOCATION_SITE(small, 1000, 40)
ALLOCATION_SITE(medium, 8, 5000)
ALLOCATION_SITE(large, 1, 100000)
ALLOCATION_SITE(empty, 3, 0)

// Arguments: the number of rounds, and "folded" or "plain".
SCENARIO(rounds)
{
    bool is_folded = strcmp(arguments[3], "folded") == 0;

    heap = sampled_heap("test");
    for (long left = strtol(arguments[2], NULL, 10); left > 0; left--) {
        small(is_folded);
        medium(is_folded);
        large(is_folded);
        empty(is_folded);
        REQUIRE(countdown.left <= HEAPTAP_COUNTDOWN_MOST);
    }
}

// Allocates once while idle, and then, after a line of input, until a block is sampled.
SCENARIO(late_session)
{
    uint64_t missed = 0;

    heap = sampled_heap("test");
    heaptap_set_capacity(heap, 2 << 20);
    heaptap_set_tag(heaptap_tag_named("early"));
    REQUIRE(allocate(1) == 0);
    dprintf(STDOUT_FILENO, "idle\n");
    getchar();
    while (allocate(1) == 0)
        REQUIRE(++missed < 10 * HEAPTAP_COUNTDOWN_MOST);
    printf("%lu\n", missed);
}

// Prints how often a gap reached the cap, and how often the byte just past the cap was sampled.
SCENARIO(past_the_cap)
{
    int capped = 0;
    int sampled = 0;

    heap = sampled_heap("test");
    for (int i = 0; i < 8000000; i++) {
        countdown = (struct heaptap_countdown){0};
        allocate(1);
        if (countdown.left == HEAPTAP_COUNTDOWN_MOST) {
            capped++;
            countdown.left = 0;
            sampled += allocate(1);
        }
    }
    printf("%d %d\n", capped, sampled);
}

SCENARIO(exact)
{
    struct heaptap_totals totals;

    heap = exact_heap("test", (struct heaptap_options){0});
    small(false);
    empty(false);
    REQUIRE(heaptap_get_totals(heap, HEAPTAP_ALL_TAGS, &totals) == 0);
    REQUIRE(totals.bytes == 40000 && totals.blocks == 1003);

    REQUIRE(heaptap_countdown_report(NULL, heap, 0, 1, NULL) == -EINVAL);
    REQUIRE(heaptap_countdown_report(&countdown, heap, 0, 1, WITH(.weight = 1)) == -EINVAL);
}
