#include "daemon/base/text_file.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "daemon/base/array.h"
#include "daemon/base/memory.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

enum { BLOCK_SIZE = 64 << 10, MOST_BYTES = 16 << 20 };

typedef ARRAY(char) byte_list;

static int read_bytes(const char *path, byte_list *bytes, struct error *error)
{
    FILE *stream = fopen(path, "re");
    int result = 0;

    if (!stream)
        return error_set(error, errno, "cannot read %s: %m", path);
    for (size_t size = BLOCK_SIZE; size == BLOCK_SIZE && bytes->count <= MOST_BYTES;) {
        size = fread(array_extend(bytes, BLOCK_SIZE), 1, BLOCK_SIZE, stream);
        bytes->count -= BLOCK_SIZE - size;
    }
    if (ferror(stream))
        result = error_set(error, errno, "cannot read %s: %m", path);
    else if (bytes->count > MOST_BYTES)
        result =
            error_set(error, EFBIG, "%s is over 16 MiB; check that it is the right file", path);
    fclose(stream);
    return result;
}

// Files that were joined with cat have a mark at the start of each.
static void drop_marks_and_returns(char *text)
{
    char *out = text;

    for (const char *in = text; *in; in++) {
        if (strncmp(in, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
            in += strlen(BYTE_ORDER_MARK) - 1;
        else if (*in != '\r')
            *out++ = *in;
        else if (in[1] != '\n')
            *out++ = '\n';
    }
    *out = '\0';
}

static unsigned count_lines(const char *text)
{
    unsigned count = 1;

    for (; *text; text++)
        count += *text == '\n';
    return count;
}

// Converting UTF-8 to itself checks it.
int text_file_decode(char *bytes, size_t size, const char *path, char **text, struct error *error)
{
    char *in = bytes;
    size_t in_left = size;
    bool is_utf16 = in_left >= 2 && (!memcmp(in, "\xff\xfe", 2) || !memcmp(in, "\xfe\xff", 2));

    iconv_t converter = iconv_open("UTF-8", is_utf16 ? "UTF-16" : "UTF-8");
    if (converter == (iconv_t)-1)
        return error_set(error, errno, "cannot convert %s: %m; save the file as UTF-8", path);

    size_t out_left = 2 * in_left;
    char *decoded = memory_zeroed(out_left + 1, 1);
    char *out = decoded;
    bool is_text = iconv(converter, &in, &in_left, &out, &out_left) != (size_t)-1 &&
                   strchr(decoded, '\0') == out;
    iconv_close(converter);

    drop_marks_and_returns(decoded);
    if (!is_text) {
        unsigned line = count_lines(decoded);
        free(decoded);
        return error_set(error, EILSEQ, "%s:%u: this is not UTF-8 text; save the file as UTF-8",
                         path, line);
    }
    *text = decoded;
    return 0;
}

int text_file_read(const char *path, char **text, struct error *error)
{
    byte_list bytes = {0};

    int result = read_bytes(path, &bytes, error);
    if (result == 0)
        result = text_file_decode(bytes.items, bytes.count, path, text, error);
    array_free(&bytes);
    return result;
}

char *text_file_next_line(char **rest)
{
    char *line = strsep(rest, "\n");
    char *out = line;

    for (const char *in = line; *in; in++) {
        if (strncmp(in, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) == 0) {
            in += strlen(NO_BREAK_SPACE) - 1;
            *out++ = ' ';
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return text_file_trim(line);
}

char *text_file_trim(char *text)
{
    char *end = strchr(text, '\0');

    while (end > text && isspace((unsigned char)end[-1]))
        *--end = '\0';
    while (isspace((unsigned char)*text))
        text++;
    return text;
}
