#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/base/text_file.h"
#include "test/unit/unit.h"

struct sample {
    const char *bytes;
    size_t size;
    const char *expected;
};

#define SAMPLE(bytes, expected)            \
    {                                      \
        bytes, sizeof(bytes) - 1, expected \
    }

static const struct sample ACCEPTED[] = {
    SAMPLE("", ""),
    SAMPLE("x", "x"),
    SAMPLE("x\r\ny\rz\n\r\n", "x\ny\nz\n\n"),
    SAMPLE("\xef\xbb\xbfx\n\xef\xbb\xbf\xc3\xa9", "x\né"),
    SAMPLE("\xff\xfe", ""),
    SAMPLE("\xff\xfex\0\r\0\n\0\xe9\0", "x\né"),
    SAMPLE("\xfe\xff\0x\x20\xac\xd8\x3d\xde\x00", "x€😀"),
};

// Each expects the line that the error names.
static const struct sample REFUSED[] = {
    SAMPLE("x\r\ny\r\xe9t\xe9", ":3: "),   // Latin-1
    SAMPLE("x\n\xe2\x82", ":2: "),         // UTF-8, cut within a character
    SAMPLE("x\0\n\0", ":1: "),             // UTF-16LE with no mark
    SAMPLE("\0x\0\n", ":1: "),             // UTF-16BE with no mark
    SAMPLE("\xff\xfex\0\n\0y", ":2: "),    // UTF-16, cut within a character
    SAMPLE("\xff\xfe\x3d\xd8x\0", ":1: "), // half of a surrogate pair
    SAMPLE("\xff\xfe\0\0x\0\0\0", ":1: "), // UTF-32
};

static int read_sample(const struct sample *sample, char **text, struct error *error)
{
    char path[32];
    int fd = memfd_create("sample", 0);

    ck_assert_int_eq(write(fd, sample->bytes, sample->size), sample->size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int result = text_file_read(path, text, error);
    close(fd);
    return result;
}

START_TEST(utf8_and_marked_utf16_become_plain_utf8)
{
    struct error error;
    char *text = NULL;

    ck_assert_int_eq(read_sample(&ACCEPTED[_i], &text, &error), 0);
    ck_assert_str_eq(text, ACCEPTED[_i].expected);
    free(text);
}

START_TEST(other_bytes_are_refused_with_their_line_and_the_way_out)
{
    struct error error;
    char *text = NULL;

    ck_assert_int_eq(read_sample(&REFUSED[_i], &text, &error), -EILSEQ);
    ck_assert_ptr_nonnull(strstr(error.text, REFUSED[_i].expected));
    ck_assert_ptr_nonnull(strstr(error.text, "save the file as UTF-8"));
}

START_TEST(an_endless_file_is_refused)
{
    struct error error;
    char *text = NULL;

    ck_assert_int_eq(text_file_read("/dev/zero", &text, &error), -EFBIG);
}

START_TEST(lines_are_trimmed_and_have_plain_spaces)
{
    char text[] = "\u00a0 my\u00a0app\t\n\nlast";
    char *rest = text;

    ck_assert_str_eq(text_file_next_line(&rest), "my app");
    ck_assert_str_eq(text_file_next_line(&rest), "");
    ck_assert_str_eq(text_file_next_line(&rest), "last");
    ck_assert_ptr_null(rest);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, utf8_and_marked_utf16_become_plain_utf8, 0,
                        sizeof ACCEPTED / sizeof *ACCEPTED);
    tcase_add_loop_test(tests, other_bytes_are_refused_with_their_line_and_the_way_out, 0,
                        sizeof REFUSED / sizeof *REFUSED);
    tcase_add_test(tests, an_endless_file_is_refused);
    tcase_add_test(tests, lines_are_trimmed_and_have_plain_spaces);
}
