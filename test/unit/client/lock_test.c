#include <pthread.h>
#include <sched.h>

#include "client/base/lock.h"
#include "test/unit/model.h"

enum { THREADS = 4, TURNS = 50000 };

// Longer than a test may take.
static const uint64_t FOREVER = MILLISECONDS(3600000);

static struct lock lock;
static pthread_t threads[THREADS];
static long turns_taken; // under the lock

static void start_threads(void *(*run)(void *))
{
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run, NULL), 0);
}

static void join_threads(void)
{
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void *take_turns(void *argument)
{
    for (int turn = 0; turn < TURNS; turn++) {
        expect(lock_acquire(&lock, FOREVER));
        long before = turns_taken;
        if (turn % 1000 == 0)
            clock_wait(1000);
        turns_taken = before + 1;
        lock_release(&lock);
    }
    return argument;
}

START_TEST(one_thread_holds_the_lock_at_a_time)
{
    ck_assert(lock_acquire(&lock, 0));
    start_threads(take_turns);
    while ((lock_peek(&lock) & LOCK_STATE_MASK) != LOCK_AWAITED)
        sched_yield();
    ck_assert_int_eq(turns_taken, 0);
    lock_release(&lock);

    join_threads();
    ck_assert_int_eq(turns_taken, THREADS * TURNS);
}

static void *give_up(void *argument)
{
    expect(!lock_acquire(&lock, MILLISECONDS(60)));
    return argument;
}

START_TEST(waiters_give_up_on_a_holder_that_never_releases)
{
    ck_assert(lock_acquire(&lock, 0));
    start_threads(give_up);
    join_threads();
    ck_assert_uint_eq((lock_peek(&lock) & LOCK_STATE_MASK), LOCK_STUCK);
}

START_TEST(nobody_waits_for_a_stuck_lock_until_it_is_released)
{
    ck_assert(lock_acquire(&lock, 0));
    ck_assert(!lock_acquire(&lock, MILLISECONDS(1)));
    ck_assert(!lock_acquire(&lock, FOREVER));
    lock_release(&lock);

    start_threads(take_turns);
    join_threads();
    ck_assert_int_eq(turns_taken, THREADS * TURNS);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, one_thread_holds_the_lock_at_a_time);
    tcase_add_test(tests, waiters_give_up_on_a_holder_that_never_releases);
    tcase_add_test(tests, nobody_waits_for_a_stuck_lock_until_it_is_released);
}
