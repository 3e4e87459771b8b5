#include "daemon/symbols/perf_map.h"

#include <stdio.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/symbols/generated_name.h"
#include "test/unit/unit.h"

enum { ADDRESS = 0x1010 };

// A map, and the name that it gives to ADDRESS.
static const char *const MAPS[][2] = {
    {"1000 20 stub\n", "stub"},
    {"0x0000000000001000 0x0000000000000011 stub\n", "stub"},
    {"100A 1F two words\r\n", "two words"},
    {"1000 20 old\n1008 10 new\n2000 10 other\n", "new"},
    {"1000 20 whole\n1000 20 half writ", "whole"},
    {"junk\n\n1000\n1000 20\n1000 20 \n-1 2000 minus\n1000 20 sound\n", "sound"},
    {"1000 10 before\n1011 10 after\n1010 0 empty\n", ""},
    {"ffffffffffffffff 2000 wraps\n", ""},
    {"10000000000001000 20 overflows\n", ""},
    {"", ""},
};

// A name in a map, and its function, file and line.
static const struct {
    const char *name, *function, *file;
    uint32_t line;
} NAMES[] = {
    {"java.lang.String[] a.b.C$D.get(int, long[])", "a.b.C$D.get", ""},
    {"void Main.<init>()", "Main.<init>", ""},
    {"StubRoutines (1)", "StubRoutines (1)", ""},
    {"Interpreter", "Interpreter", ""},
    {"JS:*fill /app/my cache.js:12:7", "fill", "/app/my cache.js", 12},
    {"JS:~get size node:internal/util:3:1", "get size", "node:internal/util", 3},
    {"LazyCompile:^fill file:///app/a.mjs:12", "fill", "/app/a.mjs", 12},
    {"JS:~ /app/a.js:1:1", "anonymous@a.js:1", "/app/a.js", 1},
    {"JS:~", "JS:~", ""},
    {"RegExp:a b.c(d)", "RegExp:a b.c(d)", ""},
};

static void assert_names(const char *map, const char *expected)
{
    struct profile *profile = profile_create();
    struct perf_map_query query = {ADDRESS, profile_location(profile, 0, ADDRESS)};
    FILE *file = tmpfile();

    fputs(map, file);
    fflush(file);
    perf_map_name(fileno(file), strlen(map), &query, 1, profile);
    fclose(file);

    const struct profile_location *location = &profile->locations.items[query.location];
    uint32_t name = location->line_count ? profile->lines.items[location->first_line].function : 0;
    ck_assert_str_eq(profile_text(profile, name), expected);
    profile_destroy(profile);
}

START_TEST(the_last_whole_line_that_holds_an_address_names_it)
{
    assert_names(MAPS[_i][0], MAPS[_i][1]);
}

START_TEST(a_line_is_found_wherever_a_read_cuts_it)
{
    char *map = memory_format("%*s\n1000 20 stub\n", (1 << 16) - 16 + _i, "");

    assert_names(map, "stub");
    free(map);
}

START_TEST(no_part_of_a_huge_line_is_taken_for_a_line)
{
    char *map = memory_format("1000 20 stub\n%*s1000 20 inside\n", 1 << 16, "");

    assert_names(map, "stub");
    free(map);
}

START_TEST(a_map_whose_every_line_holds_every_address_is_given_up)
{
    enum { COUNT = 1 << 14 };
    struct profile *profile = profile_create();
    struct perf_map_query *queries = memory_zeroed(COUNT, sizeof *queries);
    FILE *file = tmpfile();

    for (uint32_t i = 0; i < COUNT; i++) {
        queries[i] =
            (struct perf_map_query){ADDRESS + i, profile_location(profile, 0, ADDRESS + i)};
        fputs("0 ffffffff all\n", file);
    }
    fflush(file);
    perf_map_name(fileno(file), (uint64_t)ftell(file), queries, COUNT, profile);
    ck_assert_uint_eq(profile->lines.count, 0);

    fclose(file);
    free(queries);
    profile_destroy(profile);
}

START_TEST(a_runtime_s_name_is_taken_apart)
{
    struct profile *profile = profile_create();
    struct profile_line line = generated_name_parse(profile, NAMES[_i].name);

    ck_assert_str_eq(profile_text(profile, line.system_name), NAMES[_i].name);
    ck_assert_str_eq(profile_text(profile, line.function), NAMES[_i].function);
    ck_assert_str_eq(profile_text(profile, line.file), NAMES[_i].file);
    ck_assert_uint_eq(line.line, NAMES[_i].line);
    profile_destroy(profile);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_last_whole_line_that_holds_an_address_names_it, 0,
                        COUNT_OF(MAPS));
    tcase_add_loop_test(tests, a_line_is_found_wherever_a_read_cuts_it, 0, 18);
    tcase_add_test(tests, no_part_of_a_huge_line_is_taken_for_a_line);
    tcase_add_test(tests, a_map_whose_every_line_holds_every_address_is_given_up);
    tcase_add_loop_test(tests, a_runtime_s_name_is_taken_apart, 0, COUNT_OF(NAMES));
}
