// Accounts with no walk of the allocator, of a heap that is laid out here.
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/inspect/account.h"
#include "test/unit/unit.h"

enum { HALF = 7 << 20, BLOCK = 100, CHUNK = 112, CHUNKS = HALF / CHUNK, SAMPLE_EVERY = 32 };
enum { DENSE_SITE, SPARSE_SITE };

static void add_samples(struct account_request *request, const char *start, size_t step,
                        uint32_t site)
{
    for (size_t at = 0; at < HALF; at += step * SAMPLE_EVERY * CHUNK)
        *array_push(&request->samples) =
            (struct account_sample){(uintptr_t)start + at + 16, BLOCK, SAMPLE_EVERY, site};
}

static double bytes_of(const struct account *account, enum resident_part part, uint32_t site)
{
    double bytes = 0;

    array_for_each (owner, &account->owners)
        bytes += owner->part == part && owner->site == site ? owner->bytes : 0;
    return bytes;
}

// The first half is full of blocks, and the second has a block in every fourth chunk.
START_TEST(a_hurried_account_tells_glibcs_headers_from_freed_memory)
{
    const size_t guard = 1 << 20, size = 2 * (size_t)HALF;
    char *area = mmap(NULL, size + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct account_request request = {getpid(), .has_session = true, .is_hurried = true,
                                      .interval = 4096};
    struct account account;
    struct error error;

    ck_assert_int_eq(mprotect(area + guard, size, PROT_READ | PROT_WRITE), 0);
    memset(area + guard, 1, size);
    add_samples(&request, area + guard, 1, DENSE_SITE);
    add_samples(&request, area + guard + HALF, 4, SPARSE_SITE);
    ck_assert_int_eq(account_take(&request, &account, &error), 0);

    const uint64_t *parts = account.figures.parts;
    ck_assert_double_eq_tol((double)parts[PART_LIVE], 1.25 * CHUNKS * BLOCK, 1);
    ck_assert_double_eq_tol((double)parts[PART_OVERHEAD], 1.25 * CHUNKS * (CHUNK - BLOCK), 1);
    ck_assert_double_eq_tol((double)parts[PART_FREED], 0.75 * HALF, 1);
    ck_assert_double_gt(bytes_of(&account, PART_FREED, SPARSE_SITE), 0.7 * HALF);
    ck_assert_int_eq(account.figures.allocator, ALLOCATOR_UNKNOWN);
    ck_assert_ptr_nonnull(strstr(account.caveat, "no time to walk"));
    account_free(&account);
    account_request_free(&request);
    munmap(area, size + 2 * guard);
}
END_TEST

// Returns the size of the highest so far.
static uint64_t add_account(struct profile *profile, enum account_allocator allocator,
                            uint64_t size)
{
    struct profile_account account = {.figures = {.parts = {size}, .allocator = allocator}};

    *array_push(&account.rows) = (struct account_row){PART_LIVE, .bytes = (double)size};
    profile_add_account(profile, &account);
    return account_total(&profile_highest_account(profile, 0)->figures);
}

START_TEST(an_account_with_no_walk_is_the_highest_only_by_a_clear_margin)
{
    struct profile *profile = profile_create();

    ck_assert_uint_eq(add_account(profile, ALLOCATOR_GLIBC, 1000), 1000);
    ck_assert_uint_eq(add_account(profile, ALLOCATOR_UNKNOWN, 1050), 1000);
    ck_assert_uint_eq(add_account(profile, ALLOCATOR_UNKNOWN, 2000), 2000);
    ck_assert_uint_eq(add_account(profile, ALLOCATOR_GLIBC, 1950), 1950);
    profile_destroy(profile);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_hurried_account_tells_glibcs_headers_from_freed_memory);
    tcase_add_test(tests, an_account_with_no_walk_is_the_highest_only_by_a_clear_margin);
}
