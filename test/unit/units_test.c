#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "test/unit/unit.h"

struct reading {
    const char *text;
    uint64_t value;
};

static const struct reading SIZES[] = {
    {"1", 1},           {"4096", 4096},       {"512k", 524288},   {"512 KiB", 524288},
    {" 2MB ", 2097152}, {"1.5G", 1610612736}, {"100 bytes", 100},
};
static const struct reading TIMES[] = {
    {"250ms", 250000000}, {"90s", 90000000000}, {"2m", 120000000000}, {"1.5", 1500000000}};
static const char *const NOT_SIZES[] = {"",    "k",     "-1",   "1.2.3",
                                        "4 x", "1,000", "4k 2", "99999999T"};

START_TEST(sizes_are_read_as_typed)
{
    struct error error;
    uint64_t bytes;
    ck_assert_int_eq(units_parse_bytes(SIZES[_i].text, &bytes, &error), 0);
    ck_assert_uint_eq(bytes, SIZES[_i].value);
}

START_TEST(times_are_read_as_typed)
{
    struct error error;
    uint64_t time;
    ck_assert_int_eq(units_parse_time(TIMES[_i].text, &time, &error), 0);
    ck_assert_uint_eq(time, TIMES[_i].value);
}

START_TEST(what_is_not_a_size_is_refused)
{
    struct error error;
    uint64_t bytes;
    ck_assert_int_lt(units_parse_bytes(NOT_SIZES[_i], &bytes, &error), 0);
}

START_TEST(amounts_are_written_with_three_digits)
{
    struct units_text texts[] = {units_bytes(912),     units_bytes(1572864),
                                 units_bytes(1048575), units_count(1234567),
                                 units_count(-123),    units_time(185 * SECOND)};
    const char *expected[] = {"912 B", "1.50 MiB", "1.00 MiB", "1,234,567", "-123", "3m 05s"};

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        ck_assert_str_eq(texts[i].text, expected[i]);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, sizes_are_read_as_typed, 0, COUNT_OF(SIZES));
    tcase_add_loop_test(tests, times_are_read_as_typed, 0, COUNT_OF(TIMES));
    tcase_add_loop_test(tests, what_is_not_a_size_is_refused, 0, COUNT_OF(NOT_SIZES));
    tcase_add_test(tests, amounts_are_written_with_three_digits);
}
