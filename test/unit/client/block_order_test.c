#include "client/base/block_order.h"
#include "test/unit/model.h"

enum { IDS = 3000, HEAP = 7, OTHER_HEAP = 8 };

static struct block_table table;
static struct {
    bool is_live;
    uint64_t span;
} model[IDS];

static void add(uint32_t heap, uint64_t id, uint64_t span)
{
    uint32_t slot = block_table_take(&table, heap, id);

    if (span)
        table.nodes[slot].span = span;
    block_table_attach(&table, slot);
}

static void toggle(uint64_t id, uint64_t span)
{
    if (model[id].is_live)
        block_table_release(&table, block_table_detach(&table, HEAP, id));
    else
        add(HEAP, id, span);
    model[id].is_live = !model[id].is_live;
    model[id].span = span;
}

static uint64_t id_in(uint32_t slot)
{
    return slot == NO_SLOT ? IDS : table.entries[slot].id;
}

static uint64_t lowest_in_model(uint64_t first, uint64_t last, bool counts_spans)
{
    for (uint64_t id = 0; id <= last && id < IDS; id++)
        if (model[id].is_live && id + (counts_spans ? model[id].span : 0) >= first)
            return id;
    return IDS;
}

START_TEST(ranges_and_overlaps_agree_with_a_linear_search)
{
    srandom(1);
    ck_assert(block_table_open(&table, 0));
    for (uint64_t id = 0; id < IDS; id++) {
        add(OTHER_HEAP, id, 0);
        if (id % 9 == 0)
            toggle(id, 0);
    }
    ck_assert(block_order_start(&table, HEAP));

    for (int step = 0; step < 40000; step++) {
        uint64_t id = random_below(IDS);
        if (model[id].is_live || random_below(8) == 0 || step > 30000)
            toggle(id, random_below(random_below(50) ? 4 : 200));

        uint64_t first = random_below(IDS);
        uint64_t last = first + random_below(12);
        expect(id_in(block_order_next(&table, HEAP, first, last, &(uint32_t){0})) ==
               lowest_in_model(first, last, false));
        expect(id_in(block_order_overlap(&table, HEAP, first, last)) ==
               lowest_in_model(first, last, true));
    }
    block_table_close(&table);
}

// NOLINTNEXTLINE(misc-no-recursion)
static int depth_of(uint32_t slot)
{
    if (slot == NO_SLOT)
        return 0;
    int left = depth_of(table.nodes[slot].left);
    int right = depth_of(table.nodes[slot].right);
    return 1 + (left > right ? left : right);
}

START_TEST(a_million_blocks_in_order_make_a_shallow_tree)
{
    ck_assert(block_table_open(&table, 0) && block_order_start(&table, HEAP));
    for (uint64_t id = 0; id < 1000000; id++)
        add(HEAP, 16 * id, 15);
    ck_assert_int_lt(depth_of(table.roots[HEAP]), 60);
    block_table_close(&table);
}

START_TEST(a_span_past_the_last_id_stops_there)
{
    ck_assert(block_table_open(&table, 0) && block_order_start(&table, HEAP));
    add(HEAP, UINT64_MAX - 1, 100);
    ck_assert_uint_eq(block_order_overlap(&table, HEAP, UINT64_MAX, UINT64_MAX), 0);
    ck_assert_uint_eq(block_order_overlap(&table, HEAP, 0, 200), NO_SLOT);
    block_table_close(&table);
}

START_TEST(an_emptied_table_shrinks_and_stays_ordered)
{
    ck_assert(block_table_open(&table, 0) && block_order_start(&table, HEAP));
    size_t when_new = block_table_memory(&table);
    for (uint64_t id = 0; id < 100000; id++)
        add(HEAP, id, 0);
    for (uint64_t id = 0; id < 100000; id++)
        block_table_release(&table, block_table_detach(&table, HEAP, id));

    block_table_shrink(&table);
    ck_assert_uint_eq(block_table_memory(&table), when_new);
    add(HEAP, 70, 9);
    ck_assert_uint_eq(id_in(block_order_overlap(&table, HEAP, 75, 75)), 70);
    block_table_close(&table);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, ranges_and_overlaps_agree_with_a_linear_search);
    tcase_add_test(tests, a_million_blocks_in_order_make_a_shallow_tree);
    tcase_add_test(tests, an_emptied_table_shrinks_and_stays_ordered);
    tcase_add_test(tests, a_span_past_the_last_id_stops_there);
}
