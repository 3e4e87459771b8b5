#include <pthread.h>
#include <sched.h>

#include "client/base/lock.h"
#include "client/session/live_set.h"
#include "test/unit/model.h"

enum { BLOCKS = 150000, READERS = 2 };

static struct live_set set;

// Blocks are numbered. Each address is in use in three heaps.
static uint32_t heap_of(uint32_t block)
{
    return (uint32_t[]){1, LAST_PROGRAM_HEAP, HEAP_MALLOC}[block % 3];
}

static uint64_t id_of(uint32_t block)
{
    return 0x7f0000000000 + (uint64_t)(block / 3) * 48;
}

static uint32_t insert(uint32_t heap, uint64_t id)
{
    uint32_t slot = live_set_take(&set, heap, id);

    expect(slot != NO_SLOT);
    live_set_attach(&set, slot, heap, id);
    return slot;
}

static bool may_hold(uint32_t block)
{
    return live_filter_may_hold(heap_of(block), id_of(block));
}

static struct {
    bool is_live[BLOCKS];
    uint32_t slots[BLOCKS];
    bool is_taken[2 * BLOCKS]; // by slot
    uint32_t next_slot, live, deferred;
} model;

static void allocate_block(uint32_t block)
{
    expect(live_set_detach(&set, heap_of(block), id_of(block)) == NO_SLOT);
    uint32_t slot = insert(heap_of(block), id_of(block));

    // The daemon takes a new slot only if it is the next, and its memory follows their number.
    if (model.live + model.deferred == model.next_slot)
        expect(slot == model.next_slot++);
    expect(slot < model.next_slot && !model.is_taken[slot]);
    model.is_taken[slot] = model.is_live[block] = true;
    model.slots[block] = slot;
    model.live++;
}

static void free_block(uint32_t block)
{
    uint32_t slot = model.slots[block];

    expect(may_hold(block));
    expect(live_set_detach(&set, heap_of(block), id_of(block)) == slot);
    model.is_live[block] = false;
    model.live--;
    if (random_below(4) == 0) {
        live_set_defer(&set, slot);
        model.deferred++;
    } else {
        live_set_release(&set, slot);
        model.is_taken[slot] = false;
    }
}

static void release_deferred(void)
{
    for (; model.deferred > 0; model.deferred--) {
        expect(set.first_deferred != NO_SLOT && model.is_taken[set.first_deferred]);
        model.is_taken[set.first_deferred] = false;
        live_set_release_deferred(&set);
    }
    expect(set.first_deferred == NO_SLOT);
}

START_TEST(the_set_agrees_with_an_array_while_it_grows_and_empties)
{
    srandom(1);
    ck_assert(live_set_open(&set, 0));
    uint32_t first_level = set.level;

    for (int step = 0; step < 5 * BLOCKS; step++) {
        uint32_t block = random_below(BLOCKS);
        (model.is_live[block] ? free_block : allocate_block)(block);
        if (random_below(500) == 0)
            release_deferred();
        expect(set.table.count == model.live);
    }
    ck_assert_uint_ge(set.level, first_level + 3);

    for (uint32_t block = 0; block < BLOCKS; block++)
        if (model.is_live[block])
            free_block(block);
    for (uint32_t block = 0; block < BLOCKS; block++)
        expect(!may_hold(block));
    live_set_close(&set);
}

START_TEST(the_filter_rejects_four_in_five_other_blocks_at_any_size)
{
    enum { PROBES = 10000 };

    ck_assert(live_set_open(&set, 0));
    for (uint32_t block = 0; block < BLOCKS; block++) {
        insert(heap_of(block), id_of(block));
        if (set.table.count + 1 < set.grow_at)
            continue;
        int admitted = 0;
        for (int i = 0; i < PROBES; i++)
            admitted += may_hold(BLOCKS + random_below(1 << 30));
        ck_assert_int_lt(admitted, PROBES / 5);
    }
    live_set_close(&set);
}

START_TEST(a_cell_that_has_lost_count_still_admits_its_blocks)
{
    enum { CROWD = 600 };
    uint64_t ids[CROWD];

    ck_assert(live_set_open(&set, 0));
    for (uint64_t id = 0, found = 0; found < CROWD; id += 16) {
        if (live_filter_cell(set.filter, HEAP_MALLOC, id) == set.filter->cells) {
            insert(HEAP_MALLOC, ids[found++] = id);
            expect(live_filter_may_hold(HEAP_MALLOC, id));
        }
    }

    for (uint32_t i = 0; i < CROWD; i++) {
        expect(live_filter_may_hold(HEAP_MALLOC, ids[i]));
        expect(live_set_detach(&set, HEAP_MALLOC, ids[i]) == i);
    }
    live_set_close(&set);
}

START_TEST(a_reopened_set_remembers_nothing)
{
    ck_assert(live_set_open(&set, 0));
    insert(1, 64);
    live_filter_reject_all();
    live_set_close(&set);
    ck_assert(!live_filter_may_hold(1, 64));
    live_filter_admit_all();
    ck_assert(live_filter_may_hold(1, 64));

    ck_assert(live_set_open(&set, 0));
    ck_assert(!live_filter_may_hold(1, 64));
    ck_assert_uint_eq(live_set_detach(&set, 1, 64), NO_SLOT);
    ck_assert_uint_eq(insert(2, 128), 0);
    live_set_close(&set);
}

static struct lock lock;
static _Atomic uint32_t handed_over; // released after an insertion; the readers acquire it
static _Atomic uint32_t readers_running;

// Looks up the even blocks, which stay live, and frees its share of the odd ones.
static void *read_filter(void *argument)
{
    uint32_t reader = atomic_fetch_add(&readers_running, 1);
    uint32_t next_to_free = 2 * reader + 1;
    unsigned seed = reader;

    while (next_to_free < BLOCKS) {
        uint32_t count = atomic_load_explicit(&handed_over, memory_order_acquire);
        for (int i = 0; i < 20 && count > 0; i++)
            expect(may_hold((uint32_t)rand_r(&seed) % count & ~1U));
        if (next_to_free >= count)
            continue;

        expect(may_hold(next_to_free));
        if (!lock_acquire(&lock, 0))
            continue;
        uint32_t slot = live_set_detach(&set, heap_of(next_to_free), id_of(next_to_free));
        expect(slot != NO_SLOT);
        live_set_release(&set, slot);
        lock_release(&lock);
        next_to_free += 2 * READERS;
    }
    return argument;
}

START_TEST(readers_with_no_lock_never_miss_a_block_while_the_filter_grows)
{
    pthread_t readers[READERS];

    ck_assert(live_set_open(&set, 0));
    for (int i = 0; i < READERS; i++)
        ck_assert_int_eq(pthread_create(&readers[i], NULL, read_filter, NULL), 0);
    while (atomic_load(&readers_running) < READERS)
        sched_yield();

    for (uint32_t block = 0; block < BLOCKS; block++) {
        while (!lock_acquire(&lock, MILLISECONDS(1000)))
            sched_yield();
        insert(heap_of(block), id_of(block));
        lock_release(&lock);
        atomic_store_explicit(&handed_over, block + 1, memory_order_release);
    }

    for (int i = 0; i < READERS; i++)
        pthread_join(readers[i], NULL);
    ck_assert_uint_eq(set.table.count, BLOCKS / 2);
    live_set_close(&set);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_set_agrees_with_an_array_while_it_grows_and_empties);
    tcase_add_test(tests, the_filter_rejects_four_in_five_other_blocks_at_any_size);
    tcase_add_test(tests, a_cell_that_has_lost_count_still_admits_its_blocks);
    tcase_add_test(tests, a_reopened_set_remembers_nothing);
    tcase_add_test(tests, readers_with_no_lock_never_miss_a_block_while_the_filter_grows);
}
