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

static bool fnmatch_with_plain_brackets(const char *glob, const char *name)
{
    char quoted[32];
    char *out = quoted;

    for (; *glob; glob++) {
        if (*glob == '[' || *glob == '\\')
            *out++ = '\\';
        *out++ = *glob;
    }
    *out = '\0';
    return fnmatch(quoted, name, 0) == 0;
}

static const struct {
    const char *glob, *name;
} ALPHABETS[] = {
    {"aab.**?", "aaabb./*?"},
    {"ac[[]]-!^*?\\", "aabc[]-!\\"},
    {"a\xe9[[]]-!*", "ab\xe9\xff"},
};

START_TEST(globs_match_as_fnmatch_does_with_sets_or_with_plain_brackets)
{
    char glob[9], name[7];
    int matches = 0;

    srandom(1);
    for (int i = 0; i < 1000000; i++) {
        random_word(glob, sizeof glob, ALPHABETS[_i].glob);
        random_word(name, sizeof name, ALPHABETS[_i].name);
        bool expected = fnmatch(glob, name, 0) == 0 || fnmatch_with_plain_brackets(glob, name);
        if (text_matches(glob, name) != expected)
            ck_abort_msg("'%s' against '%s' should give %d", glob, name, expected);
        matches += expected;
    }
    ck_assert_int_gt(matches, 10000);
}

START_TEST(brackets_and_backslashes_are_syntax_or_plain_bytes)
{
    ck_assert(text_matches("pool[12]", "pool1"));
    ck_assert(text_matches("pool[12]", "pool[12]"));
    ck_assert(!text_matches("pool[12]", "pool3"));
    ck_assert(!text_matches("pool[12]", "pool12"));
    ck_assert(text_matches("pool[0]\\*", "pool[0]\\small"));
    ck_assert(text_matches("pool\\[12]", "pool[12]"));
    ck_assert(!text_matches("pool\\[12]", "pool1"));
}

START_TEST(many_stars_do_not_take_exponential_time)
{
    char name[4096] = "";

    memset(name, 'a', sizeof name - 1);
    ck_assert(!text_matches("*a*a*a*a*a*a*a*a*[a]*[a]*[a]*[a]*[a]*[a]*b", name));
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
    tcase_add_loop_test(tests, globs_match_as_fnmatch_does_with_sets_or_with_plain_brackets, 0,
                        sizeof ALPHABETS / sizeof *ALPHABETS);
    tcase_add_test(tests, brackets_and_backslashes_are_syntax_or_plain_bytes);
    tcase_add_test(tests, many_stars_do_not_take_exponential_time);
    tcase_add_test(tests, text_is_cut_only_when_it_does_not_fit);
}
