#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#include "daemon/analysis/select/function_name.h"
#include "daemon/base/escape.h"
#include "daemon/base/json.h"
#include "daemon/base/memory.h"
#include "test/unit/unit.h"

static const struct {
    enum escape language;
    const char *text;
    size_t limit;
    const char *written;
} ESCAPES[] = {
    {ESCAPE_TERMINAL, "naïve 日本 🦀 <a;b>", SIZE_MAX, "naïve 日本 🦀 <a;b>"},
    {ESCAPE_TERMINAL, "\033[2J\n\x7f", SIZE_MAX, "\\x1b[2J\\x0a\\x7f"},
    {ESCAPE_TERMINAL, "\xc2\x9b \xe2\x80\xa8", SIZE_MAX, "\\u009b \\u2028"},
    {ESCAPE_TERMINAL, "\xff \xc0\xaf \xe0\x80\xaf", SIZE_MAX, "\\xff \\xc0\\xaf \\xe0\\x80\\xaf"},
    {ESCAPE_TERMINAL, "\xed\xa0\x80 \xe2\x82", SIZE_MAX, "\\xed\\xa0\\x80 \\xe2\\x82"},
    {ESCAPE_FOLDED, "[u8; 4]\n", SIZE_MAX, "[u8: 4]\\x0a"},
    {ESCAPE_MARKUP, "<a b=\"&'>\x01", SIZE_MAX, "&#60;a b=&#34;&#38;&#39;&#62;\\x01"},
    {ESCAPE_JSON, "</script>\"\\\n\xff", SIZE_MAX, "\\u003c/script>\\u0022\\u005c\\u000a\\ufffd"},
    // Each of these ideographs takes two columns, a combining accent none, and \x1b four.
    {ESCAPE_TERMINAL, "日本語", 6, "日本語"},
    {ESCAPE_TERMINAL, "日本語で", 6, "日本…"},
    {ESCAPE_TERMINAL, "e\xcc\x81te\xcc\x81", 3, "e\xcc\x81te\xcc\x81"},
    {ESCAPE_TERMINAL, "a\033bc", 6, "a\\x1b…"},
    {ESCAPE_MARKUP, "a<<<", 3, "a&#60;…"},
};

static const char *const NAMES[][2] = {
    {"void a::b<int, c<d> >::e(long, f (*)(int)) const", "a::b::e"},
    {"operator new[](unsigned long)", "operator new[]"},
    {"(anonymous namespace)::load(char const*)", "(anonymous namespace)::load"},
    {"std::ostream& std::operator<< <char>(std::ostream&, char)", "std::operator<<"},
    {"Handle<int>::operator->() const", "Handle::operator->"},
    {"run() const::{lambda(int)#1}::operator()(int) const", "run::{lambda#1}::operator()"},
    {"grow(int) [clone .cold]", "grow"},
    {"<alloc::vec::Vec<T> as Clone>::clone", "<alloc::vec::Vec<T> as Clone>::clone"},
    {"core::ptr::drop_in_place::<alloc::vec::Vec<u8>>", "core::ptr::drop_in_place"},
    {"alloc::slice::<impl [T]>::to_vec", "alloc::slice::to_vec"},
    {"std::rt::lang_start::<()>::{closure#0}", "std::rt::lang_start::{closure#0}"},
    {"shop::run::<fn() -> u8, ()>", "shop::run"},
    {"a::unclosed<int", "a::unclosed<int"},
};

START_TEST(text_stays_text_in_every_language)
{
    char *written;
    size_t size;
    FILE *stream = open_memstream(&written, &size);

    escape_write_clipped(stream, ESCAPES[_i].language, ESCAPES[_i].text, ESCAPES[_i].limit);
    fclose(stream);
    ck_assert_str_eq(written, ESCAPES[_i].written);
    free(written);
}

START_TEST(json_has_its_commas_and_only_numbers_that_it_can_hold)
{
    struct memory_stream written;
    struct json_writer json = {memory_stream_open(&written), .is_compact = true};

    json_open(&json, NULL, '{');
    json_put_text(&json, "text", "</script>");
    json_put_text(&json, "none", NULL);
    json_open(&json, "numbers", '[');
    json_put_whole(&json, NULL, 0);
    json_put_whole(&json, NULL, UINT64_MAX);
    json_put_rounded(&json, NULL, -1.005);
    json_put_rounded(&json, NULL, 2.99996);
    json_put_rounded(&json, NULL, 1e15);
    json_put_rounded(&json, NULL, NAN);
    json_put_number(&json, NULL, INFINITY);
    json_put_fixed(&json, NULL, 1.5, 3);
    json_close(&json, ']');
    json_close(&json, '}');
    memory_stream_close(&written);

    ck_assert_str_eq(written.bytes,
                     "{\"text\":\"\\u003c/script>\",\"none\":null,\"numbers\":"
                     "[0,18446744073709551615,-1.005,3,1000000000000000,0,null,1.500]}");
    free(written.bytes);
}

START_TEST(a_short_name_has_no_types_in_it)
{
    char *name = function_name_shorten(NAMES[_i][0]);
    ck_assert_str_eq(name, NAMES[_i][1]);
    free(name);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, text_stays_text_in_every_language, 0, COUNT_OF(ESCAPES));
    tcase_add_test(tests, json_has_its_commas_and_only_numbers_that_it_can_hold);
    tcase_add_loop_test(tests, a_short_name_has_no_types_in_it, 0, COUNT_OF(NAMES));
}
