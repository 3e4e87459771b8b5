#include <fnmatch.h>
#include <string.h>

#include "common/text.h"
#include "test/unit/model.h"

static void random_word(char *word, size_t size, const char *letters)
{
    size_t length = random_below(size);

    for (size_t i = 0; i < length; i++)
        word[i] = letters[random_below(strlen(letters))];
    word[length] = '\0';
}

START_TEST(globs_match_as_fnmatch_does)
{
    char glob[8], name[10];
    int matches = 0;

    srandom(1);
    for (int i = 0; i < 500000; i++) {
        random_word(glob, sizeof glob, "aab.**?");
        random_word(name, sizeof name, "aaabb./*?");
        bool expected = fnmatch(glob, name, 0) == 0;
        if (text_matches(glob, name) != expected)
            ck_abort_msg("'%s' against '%s' should give %d", glob, name, expected);
        matches += expected;
    }
    ck_assert_int_gt(matches, 10000);
}

START_TEST(brackets_and_backslashes_in_a_glob_are_plain_bytes)
{
    ck_assert(text_matches("pool[0]\\*", "pool[0]\\small"));
    ck_assert(!text_matches("pool[0]", "pool0"));
}

START_TEST(text_is_cut_only_when_it_does_not_fit)
{
    char buffer[24];
    struct text text = TEXT_IN(buffer);

    text_add_number(&text, UINT64_MAX, 10);
    text_add_number(&text, 0, 10);
    text_add_number(&text, 255, 16);
    ck_assert(!text.is_cut);
    text_add(&text, "more");
    ck_assert(text.is_cut);
    ck_assert_str_eq(buffer, "184467440737095516150ff");
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, globs_match_as_fnmatch_does);
    tcase_add_test(tests, brackets_and_backslashes_in_a_glob_are_plain_bytes);
    tcase_add_test(tests, text_is_cut_only_when_it_does_not_fit);
}
