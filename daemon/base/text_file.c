#include "daemon/base/text_file.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <string.h>

#include "daemon/base/array.h"

enum { BLOCK_SIZE = 64 << 10, MOST_BYTES = 16 << 20 };

typedef ARRAY(char) byte_list;

static int read_bytes(const char *path, byte_list *bytes, struct error *error)
{
    FILE *stream = fopen(path, "re");
    int result = 0;

    if (!stream)
        return error_set(error, errno, "cannot open %s: %m", path);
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

// Windows PowerShell writes UTF-16. With no mark, the zero half of an ASCII character gives it
// away.
static const char *wide_encoding(const byte_list *bytes)
{
    if (bytes->count < 2)
        return NULL;
    if (memcmp(bytes->items, "\xfe\xff", 2) == 0 || bytes->items[0] == '\0')
        return "UTF-16BE";
    return memcmp(bytes->items, "\xff\xfe", 2) == 0 || bytes->items[1] == '\0' ? "UTF-16LE" : NULL;
}

// Bytes that do not convert stay as they are.
static void convert(byte_list *bytes, const char *encoding)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1)
        return;

    byte_list narrow = {0};
    char *in = bytes->items;
    char *out = array_extend(&narrow, 2 * bytes->count);
    size_t in_left = bytes->count;
    size_t out_left = narrow.count;

    if (iconv(converter, &in, &in_left, &out, &out_left) != (size_t)-1) {
        array_free(bytes);
        *bytes = narrow;
        bytes->count -= out_left;
    } else {
        array_free(&narrow);
    }
    iconv_close(converter);
}

// Files that were joined with cat have a mark at the start of each.
static void tidy(char *text)
{
    char *out = text;

    for (const char *in = text; *in; in++) {
        if (strncmp(in, "\xef\xbb\xbf", 3) == 0)
            in += 2;
        else if (*in != '\r')
            *out++ = *in;
        else if (in[1] != '\n')
            *out++ = '\n';
    }
    *out = '\0';
}

int text_file_read(const char *path, char **text, struct error *error)
{
    byte_list bytes = {0};

    int result = read_bytes(path, &bytes, error);
    if (result == 0 && wide_encoding(&bytes))
        convert(&bytes, wide_encoding(&bytes));
    *array_push(&bytes) = '\0';
    if (result == 0 && strlen(bytes.items) != bytes.count - 1)
        result = error_set(error, EILSEQ, "%s is not text; save it as UTF-8", path);
    if (result < 0) {
        array_free(&bytes);
        return result;
    }

    tidy(bytes.items);
    *text = bytes.items;
    return 0;
}
